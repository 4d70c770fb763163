"""`chpdet configs`: copies the shipped configs out of the package."""

from pathlib import Path

from chpdet_plugin.files import CONFIGS, is_present, write_text


def copy_configs(folder: Path) -> tuple[int, list[Path]]:
    """How many configs are now there as shipped, and which were kept because the user had changed them."""
    sources, kept = sorted(CONFIGS.rglob("*.py")), []
    for source in sources:
        target = folder / source.relative_to(CONFIGS)
        if not is_present(target):
            write_text(target, source.read_text(encoding="utf-8"))
        elif target.read_bytes() != source.read_bytes():
            kept.append(target)
    return len(sources) - len(kept), kept
