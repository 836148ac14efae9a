"""Trains a Keras encoder on the market in stages, and saves trader.keras."""

import keras
from keras import layers
from market import OUT, WINDOW, Market

import tf_agents_lite as tal

FEES = (0.0, 0.5, 1.0)


def make_encoder() -> keras.Model:
    keras.utils.set_random_seed(0)  # training starts from the model's own weights
    days = keras.Input((WINDOW, 2), name="days")
    position = keras.Input((3,), name="position")  # a Discrete arrives one-hot
    patterns = layers.Conv1D(8, 4, strides=2, activation="relu")(days)
    features = layers.Concatenate()([layers.Flatten()(patterns), layers.Dense(8)(position)])
    return keras.Model({"days": days, "position": position}, features)


def follow_the_trend(observation: dict) -> int:
    recent = observation["days"][-8:, 0].mean()
    return OUT + (1 if recent > 0 else -1) if abs(recent) > 0.3 else observation["position"]


def main(stage: int = 65_536, episodes: int = 100, **changes: object) -> None:
    settings = {"algo": "ppo", "gamma": 0.95, "max_timesteps": len(FEES) * stage, **changes}
    with tal.Trainer(env=Market, encoder=make_encoder(), **settings) as trainer:
        for fee in FEES:
            trainer.envs.set_attr("fee", fee)
            trainer.learn(stage)
            profit = trainer.evaluate(num_episodes=episodes)["mean_return"]  # at the full fee
            print(f"After training with a fee of {fee}: {profit:.1f}")
        trainer.policy.model.save("trader.keras")
    rule = tal.evaluate(follow_the_trend, env=Market, num_episodes=episodes)
    print(f"The hand-written rule: {rule['mean_return']:.1f}")


if __name__ == "__main__":
    main()
