"""TensorBoard events that a resumed run continues with no gap or overlap."""

import collections
import contextlib
import secrets
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_FLOAT, DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as custom_scalars
from tensorboard.plugins.scalar.metadata import create_summary_metadata

from tf_agents_lite.runs.migrations import is_unmarked_continuation
from tf_agents_lite.runs.outputs import make_folder, replacing

_EVENT_FILES = "events.out.tfevents.*"
_SCALAR = create_summary_metadata(display_name=None, description=None)
_FLUSH_SECONDS = 2.0  # a flush waits for the disk


class SummaryWriter:
    """Its state is the size of each of its files at the last flush, and the points made since.

    The folder may hold the user's event files too, so the names of its own have a random suffix.
    """

    def __init__(self, folder: Path, state: Mapping[str, Any] | None) -> None:
        self._folder = folder
        self._suffix = (state or {}).get("suffix") or f".{secrets.token_hex(4)}"
        self._sizes: dict[str, int] = state["sizes"] if state else {}
        self._unflushed: list[tuple[Mapping[str, float], int]] = []
        self._flushed_at = time.monotonic()
        make_folder(folder)
        if state:
            self._drop_later_events(state)
        with tf.device("/CPU:0"):
            self._writer = tf.summary.create_file_writer(
                str(folder.absolute()), max_queue=10**6, filename_suffix=self._suffix
            )
        for values, step in state["unflushed"] if state else ():
            self.scalars(values, step)

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        """One event for all, since a call of `tf.summary.scalar` for each would slow short runs."""
        self._unflushed.append((dict(values), step))
        summary = Summary()
        for tag, number in values.items():
            tensor = TensorProto(dtype=DT_FLOAT, float_val=[number])
            summary.value.add(tag=tag, tensor=tensor, metadata=_SCALAR)
        with self._writer.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step)
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self._flush()

    def text(self, name: str, text: str, step: int) -> None:
        """Shown as it is: indenting makes it a code block, where Markdown and HTML are inert."""
        with self._writer.as_default():
            tf.summary.text(name, "".join(f"    {line}\n" for line in text.splitlines()), step)
        self._flush()

    def chart(self, title: str, tags: Sequence[str]) -> None:
        """Have the tab Custom Scalars draw these tags in one chart."""
        lines = layout_pb2.MultilineChartContent(tag=[f"^{tag}$" for tag in tags])
        chart = layout_pb2.Chart(title=title, multiline=lines)
        layout = layout_pb2.Layout(category=[layout_pb2.Category(title=title, chart=[chart])])
        summary = Summary()
        tensor = TensorProto(dtype=DT_STRING, string_val=[layout.SerializeToString()])
        about = custom_scalars.create_summary_metadata()
        summary.value.add(tag=custom_scalars.CONFIG_SUMMARY_TAG, tensor=tensor, metadata=about)
        with self._writer.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), 0)
        self._flush()

    def state(self) -> dict[str, Any]:
        return {"suffix": self._suffix, "sizes": self._sizes, "unflushed": list(self._unflushed)}

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # the checkpoint holds what is unflushed
            self._writer.close()

    def _flush(self) -> None:
        try:
            self._writer.flush()
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write to {self._folder}: is the disk full?") from error
        files = self._folder.glob(_EVENT_FILES + self._suffix)
        self._sizes = self._sizes | {path.name: path.stat().st_size for path in files}
        self._unflushed, self._flushed_at = [], time.monotonic()

    def _drop_later_events(self, state: Mapping[str, object]) -> None:
        """Take back what this run wrote after the checkpoint."""
        for path in list(self._folder.glob(_EVENT_FILES)):
            if path.name in self._sizes:
                if path.stat().st_size > self._sizes[path.name]:
                    with replacing(path) as file, path.open("rb") as events:
                        file.write(events.read(self._sizes[path.name]))
            elif path.name.endswith(self._suffix) or is_unmarked_continuation(path, state):
                path.unlink()


def read_scalars(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """Return the (step, value) points of each tag in the event files of `folder`."""
    points = collections.defaultdict(list)
    for path in folder.glob(_EVENT_FILES):
        for event in EventFileLoader(str(path.absolute())).Load():
            for value in event.summary.value:
                if value.tensor.dtype == tf.float32 and not value.tensor.tensor_shape.dim:
                    points[value.tag].append((event.step, tf.make_ndarray(value.tensor).item()))
    return dict(points)
