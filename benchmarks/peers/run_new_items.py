"""The shop of benchmarks/new_items.py, and Vowpal Wabbit in it. This runs in the peers' own
environment."""

import json
import sys

import numpy as np

ITEMS, NEW_ITEMS, ITEM_FEATURES = 30, 10, 5
DAYS, QUIET_DAYS, BATCHES, BATCH = 10, 5, 10, 200  # rewards arrive after each batch of visits


def play(player, seed, user_features):
    """After the quiet days, new items replace the oldest each day. Returns the regret of those
    days, in clicks. A click's logit is linear in the item's features and in their products with the
    user's, and each item has a part of its own that no feature shows."""
    world, random = np.random.default_rng([0, seed]), np.random.default_rng([1, seed])
    items = world.normal(size=(ITEMS + NEW_ITEMS * (DAYS - QUIET_DAYS), ITEM_FEATURES))
    appeal = items @ world.normal(size=ITEM_FEATURES) * 0.6 / np.sqrt(ITEM_FEATURES)
    appeal += world.normal(-2.5, 0.1, len(items))
    tastes = world.normal(size=(user_features, ITEM_FEATURES)) @ items.T
    tastes *= 0.6 / np.sqrt(max(user_features, 1) * ITEM_FEATURES)
    regret = 0.0
    for day in range(DAYS):
        first = NEW_ITEMS * max(0, day + 1 - QUIET_DAYS)
        stock = np.arange(first, first + ITEMS)
        player.stock({int(item): items[item] for item in stock})
        for _ in range(BATCHES):
            users = random.normal(size=(BATCH, user_features))
            rates = 1 / (1 + np.exp(-appeal - users @ tastes))
            shown = player.choose(users)
            got = rates[np.arange(BATCH), shown]
            player.learn(users, shown, 1.0 * (random.random(BATCH) < got))
            regret += (day >= QUIET_DAYS) * (rates[:, stock].max(1) - got).sum()
    return round(float(regret), 1)


class VowpalWabbit:
    def __init__(self, setting, seed):
        import vowpalwabbit

        arguments = f"--cb_explore_adf -q ua --quiet {setting} --random_seed {seed}"
        self.model, self.random = vowpalwabbit.Workspace(arguments), np.random.default_rng(seed)

    def stock(self, items):
        self.items = list(items)
        self.lines = [f"|a {_text(features)} |i item{item}" for item, features in items.items()]

    def choose(self, users):
        shared = [f"shared |u {_text(user)}" for user in users]
        chances = {line: np.array(self.model.predict([line, *self.lines])) for line in set(shared)}
        self.chances = [chances[line] / chances[line].sum() for line in shared]
        return [self.random.choice(self.items, p=row) for row in self.chances]

    def learn(self, users, shown, rewards):
        for user, item, reward, chances in zip(users, shown, rewards, self.chances, strict=True):
            lines, index = list(self.lines), self.items.index(item)
            lines[index] = f"0:{-reward}:{chances[index]} {lines[index]}"
            self.model.learn([f"shared |u {_text(user)}", *lines])


def _text(features):
    return " ".join(f"x{index}:{value:.4f}" for index, value in enumerate(features))


if __name__ == "__main__":
    setting, seed, user_features = json.loads(sys.argv[1])
    print(play(VowpalWabbit(setting, seed), seed, user_features))
