"""The encoder of a Graph, and the head that picks one of its nodes. No weight depends on the
number of nodes or their order."""

import tensorflow as tf

from tf_agents_lite.networks.blocks import Block, dense
from tf_agents_lite.spaces import Leaf

_ABSENT = -1e9


class Round(Block):
    """Each node hears from the edges that end at it and, apart, from those that start at it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_nodes = dense(2 * width, 1.0)
        self.from_edges = dense(2 * width, 1.0)
        self.update = dense(width, 0.5, "relu")

    def call(self, nodes: tf.Tensor, edges: tf.Tensor | None, ends: list[tf.Tensor]) -> tf.Tensor:
        """`nodes` `[V + 1, width]` and `edges` `[E, F]` of all graphs; `ends` are the edges'
        sources and targets `[E]`, which for padding is the last node."""
        sent = tf.split(self.from_nodes(nodes), 2, 1)
        along = [0.0, 0.0] if edges is None else tf.split(self.from_edges(edges), 2, 1)
        heard, count = [], tf.shape(nodes)[0]
        for way in (0, 1):
            messages = tf.nn.relu(tf.gather(sent[way], ends[way]) + along[way])
            # A sum can count neighbours, and a maximum carries over to graphs with more of them.
            half = messages.shape[1] // 2
            heard.append(tf.math.unsorted_segment_sum(messages[:, :half], ends[1 - way], count) / 4)
            largest = tf.math.unsorted_segment_max(messages[:, half:], ends[1 - way], count)
            heard.append(tf.maximum(largest, 0.0))
        return nodes + self.update(tf.concat([nodes, *heard], 1))


class MessagePassing(Block):
    def __init__(self, width: int, rounds: int) -> None:
        super().__init__()
        self.first = dense(width, activation="relu")
        self.rounds = [Round(width) for _ in range(rounds)]

    def call(self, nodes: tf.Tensor, edges: tf.Tensor | None, links: tf.Tensor) -> tf.Tensor:
        """`nodes` `[B, N, F]`, `edges` `[B, M, G]` and `links` `[B, M, 2]` to `[B, N, width]`."""
        size, room = tf.shape(nodes)[0], nodes.shape[1]
        links = tf.where(links < 0, size * room, links + room * tf.range(size)[:, None, None])
        ends = tf.unstack(tf.reshape(links, [-1, 2]), axis=1)
        edges = None if edges is None else tf.reshape(edges, [-1, edges.shape[2]])
        hidden = self.first(tf.reshape(nodes, [-1, nodes.shape[2]]))
        for each in self.rounds:  # padding's node starts anew, or its sums would overflow
            hidden = each(tf.pad(hidden, [[0, 1], [0, 0]]), edges, ends)[:-1]
        return tf.reshape(hidden, [-1, room, hidden.shape[1]])


def pooled(nodes: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """The mean and maximum of the `nodes` `[B, N, width]` that are `present` `[B, N]`, which are
    never negative, and the logarithm of their number."""
    weight = tf.cast(present, tf.float32)[..., None]
    count = tf.maximum(tf.reduce_sum(weight, 1), 1.0)
    kept = nodes * weight
    return tf.concat(
        [tf.reduce_sum(kept, 1) / count, tf.reduce_max(kept, 1), tf.math.log(count) / 4], 1
    )


class NodeScorer(Block):
    """A logit for each node, from its own features and those of the whole observation.

    Component k of a MultiDiscrete action chooses on behalf of node k, whose features it reads too.
    """

    def __init__(self, width: int, action: Leaf) -> None:
        super().__init__()
        self._components, self._choices = action.size, int(action.counts[0])
        self.from_node = dense(width, 1.0)
        self.from_whole = dense(width, 1.0)
        self.from_chooser = dense(width, 0.01) if action.shape else None
        self.score = dense(1, 0.01)

    def call(self, nodes: tf.Tensor, present: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
        """`nodes` `[B, N, width]`, `present` `[B, N]` and `whole` `[B, F]` to
        `[B, components * choices]`."""
        hidden = tf.nn.relu(self.from_node(nodes) + self.from_whole(whole)[:, None])
        scores = self.score(hidden)[:, None, :, 0]  # [B, components, N]
        if self.from_chooser is not None:
            queries = self.from_chooser(nodes[:, : self._components])
            scores += tf.matmul(queries, hidden, transpose_b=True)
        logits = tf.where(present[:, None], scores, _ABSENT)[..., : self._choices]
        spare = self._choices - logits.shape[2]
        logits = tf.pad(logits, [[0, 0], [0, 0], [0, spare]], constant_values=_ABSENT)
        return tf.reshape(logits, [-1, self._components * self._choices])
