"""Sees through `ConcatDataset`, `RepeatDataset` and their kin, to the datasets that hold the scenes."""

from collections.abc import Iterator, Mapping
from typing import Any


def leaf_datasets(dataset: Any) -> list[Any]:
    """Of a built dataset or of its config."""
    parts = dataset if isinstance(dataset, Mapping) else vars(dataset)
    inner = parts.get("datasets") or ([parts["dataset"]] if "dataset" in parts else [])
    return [leaf for part in inner for leaf in leaf_datasets(part)] if inner else [dataset]


def leaf_of(dataset: Any, index: int) -> Any:
    """The dataset that a wrapper's `index` leads to."""
    if hasattr(dataset, "datasets"):
        part, inner_index = dataset._get_ori_dataset_idx(index)
        return leaf_of(dataset.datasets[part], inner_index)
    if hasattr(dataset, "_get_ori_dataset_idx"):
        return leaf_of(dataset.dataset, dataset._get_ori_dataset_idx(index))
    return leaf_of(dataset.dataset, index) if hasattr(dataset, "dataset") else dataset


def records_of(dataset: Any) -> Iterator[dict[str, Any]]:
    return map(dataset.get_data_info, range(len(dataset)))


def classes_with_bows(dataset: Any) -> list[bool]:
    """For each class, whether any of the datasets labels a bow of it."""
    ships = (ship for leaf in leaf_datasets(dataset) for record in records_of(leaf) for ship in record["instances"])
    with_bow = {ship["bbox_label"] for ship in ships if any(ship["bbox"][5:6]) and not ship["ignore_flag"]}
    return [label in with_bow for label in range(len(dataset.metainfo.get("classes", ())))]
