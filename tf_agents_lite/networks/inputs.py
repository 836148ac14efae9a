"""What a network is given beside the observation's leaves and the mask; each is `[T, B, ...]`."""

STARTS = "starts"  # memory is cleared before this step
SKILL = "skill"  # one-hot; only for a network with skills

# With `meta`:
LAST_ACTION = "last_action"  # one-hot where discrete; zeros at the start of a trial
LAST_REWARD = "last_reward"
NEW_EPISODE = "new_episode"
TIME = "time"  # the share of the trial that has passed
FEEDBACK = (LAST_ACTION, LAST_REWARD, NEW_EPISODE, TIME)
