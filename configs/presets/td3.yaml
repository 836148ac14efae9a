# No presets. See docs/continuous.md for what to try when the defaults fall short.
[]
