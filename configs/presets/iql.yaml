# The first automatic preset whose `envs` (id patterns or families) fit is used.

[]
