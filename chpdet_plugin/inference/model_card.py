"""What a model says about itself. An exported file holds this as JSON under the metadata key `chpdet`."""

import json
from dataclasses import asdict, dataclass, field

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import SceneSettings

METADATA_KEY = "chpdet"
FORMAT_VERSION = 2
PREPROCESSING = (
    "input 'image': uint8 (1, height, width, 3), RGB, resampled to model_gsd_m, or else by scene.scale and each "
    "level's scale; padded with black to a multiple of scene.size_divisor; normalisation is inside the graph"
)


@dataclass(frozen=True)
class ModelCard:
    classes: list[str]
    directed: list[bool]  # for each class, whether it was trained with bows
    scene: SceneSettings
    max_per_tile: int
    networks: list[str] = field(default_factory=list)  # in a model with several, in the order that `network` counts

    def to_json(self) -> str:
        described = dict(format_version=FORMAT_VERSION, preprocessing=PREPROCESSING, model_gsd_m=self.scene.model_gsd_m)
        return json.dumps(described | asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str, source: str) -> ModelCard:
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise ChpdetError(f"{source}: was exported by a newer chpdet_plugin; upgrade to use it")
            scene = SceneSettings.from_dict(stored["scene"])
            return cls(stored["classes"], stored["directed"], scene, stored["max_per_tile"], stored.get("networks", []))
        except ValueError, KeyError, TypeError:
            raise ChpdetError(f"{source}: has no CHPDet metadata; make it with `chpdet export`") from None
