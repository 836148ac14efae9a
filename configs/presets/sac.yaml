# The defaults suit every task that was tried, so there is no preset.
[]
