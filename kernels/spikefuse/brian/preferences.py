"""The preferences `devices.spikefuse.*`."""

from brian2 import BrianPreference, prefs


def _count(docs: str, least: int = 1) -> BrianPreference:
    return BrianPreference(
        default=0, docs=docs, validator=lambda x: type(x) is int and (x == 0 or least <= x < 2**20)
    )


prefs.register_preferences(
    "devices.spikefuse",
    "Preferences of the spikefuse device",
    device=BrianPreference(
        default="auto",
        docs='"cuda", "cpu", or "auto" for the first visible GPU if there is one.',
        validator=lambda x: x in ("auto", "cuda", "cpu"),
    ),
    threads=_count("The most threads on a CPU; 0 is one for each CPU of the process."),
    workers=_count("Threads or blocks that share the model; 0 chooses by its size."),
    multiprocessors=_count("Use no more of the GPU than this, as a smaller card would; 0 is all."),
    shared_kib=_count("Likewise, of a block's shared memory.", least=32),
)
