"""Plays the market from trader.keras. It needs Keras and Gymnasium, and not this package."""

import keras
import numpy as np
from market import Market

model, env = keras.saving.load_model("trader.keras"), Market()
observation, _ = env.reset(seed=0)
profit, is_over = 0.0, False
while not is_over:
    batch = {f"observation_{key}": np.array([part]) for key, part in observation.items()}
    action = model.predict_on_batch(batch)["action"][0]
    observation, reward, _, is_over, _ = env.step(action)
    profit += reward
print(f"Profit: {profit:.1f}")
