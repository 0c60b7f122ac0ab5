"""Comparing stages with the authors' stored outputs."""

import json

import numpy as np
import torch

PROBES, STRIDE = 2048, 1000003


def manifest(shared, name):
    entries = json.loads((shared / "methods/parity" / name).read_text())
    return {key: entry["shape"] for key, entry in entries.items()}


def probe_indices(size):
    return np.arange(PROBES) * STRIDE % size if size > PROBES else np.arange(size)


class Case:
    """A stored case. Leaving it as a context fails unless every one of its stages was checked."""

    def __init__(self, shared, name):
        path = shared / "methods/parity" / name
        self.stages, self.arrays = (
            json.loads(path.with_suffix(".json").read_text()),
            np.load(path.with_suffix(".npz")),
        )
        self.unchecked, self.hooks = set(self.stages), []

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        for hook in self.hooks:
            hook.remove()
        assert kind or not self.unchecked

    def given(self, name):
        self.unchecked.discard(name)
        return torch.tensor(self.arrays[name])

    def check(self, name, value, absolute=None):
        """Masks exactly, log-probabilities to `absolute`, and the rest to a relative 1e-4."""
        value, shape = (
            np.asarray(value.detach() if torch.is_tensor(value) else value),
            self.stages[name]["shape"],
        )
        assert np.squeeze(value).shape == tuple(size for size in shape if size != 1), name
        probed = self.stages[name]["stored"] == "probe"
        self.compare(
            name, value.ravel()[probe_indices(value.size)] if probed else value.ravel(), absolute
        )

    def compare(self, name, ours, absolute=None):
        theirs = self.given(name).numpy().ravel()
        finite = np.isfinite(theirs)
        assert (np.isfinite(ours) == finite).all(), name
        ours, theirs = ours[finite].astype(float), theirs[finite].astype(float)
        if self.arrays[name].dtype == bool:
            assert (ours == theirs).all(), name
        elif absolute:
            assert np.abs(ours - theirs).max() < absolute, name
        else:
            assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs), name

    def record(self, module, pick=lambda inputs, output: output):
        """A list that gains what the module sees each time that it runs."""
        seen = []
        self.hooks.append(
            module.register_forward_hook(
                lambda _, inputs, output: seen.append(pick(inputs, output))
            )
        )
        return seen
