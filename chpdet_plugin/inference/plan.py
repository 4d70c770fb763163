"""At which size and levels a scene is searched, from what is known of its resolution."""

import math
from dataclasses import dataclass

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.scene import Scene, Size, check_size, scaled_size
from chpdet_plugin.inference.settings import Level, SceneSettings

MAX_ENLARGEMENT = 3  # beyond this a hull is a few blurred pixels wide
FINDABLE_PX = 10  # a level reports shorter boxes too, but misses most vessels of their size
FINDABLE_WITHOUT_LEVELS_PX = 20  # five map cells
MAX_GSD_MISMATCH = 0.1

PixelSize = tuple[float, float]  # width and height on the ground, in metres


@dataclass(frozen=True)
class Plan:
    size: Size  # of the scene in model pixels, which are square on the ground
    levels: tuple[Level, ...]  # coarse to fine
    gsd_m: float | None  # of the scene's own pixels, if known
    min_length_px: float  # the shortest findable vessel, in the scene's own pixels
    max_length_px: float = math.inf  # in model pixels


def pixel_size_m(scene: Scene, gsd_m: float | None = None) -> PixelSize | None:
    """`gsd_m` overrides the scene's georeferencing."""
    stated = scene.georeference.pixel_size_m(scene.size[0] / 2, scene.size[1] / 2) if scene.georeference else None
    if not gsd_m:
        if stated and not min(stated) > 0:
            raise ChpdetError(f"{scene.name}: its georeferencing gives its pixels no size; correct or remove it")
        return stated
    if stated and abs(gsd_m - (stated_m := math.sqrt(math.prod(stated)))) > MAX_GSD_MISMATCH * stated_m:
        scene.warn(
            f"its georeferencing says {stated_m:.3g} m per pixel, but the given {gsd_m:.3g} m is used, so lengths "
            "will not match the outlines on a map; leave out --gsd unless the file is wrong"
        )
    return gsd_m, gsd_m


def plan_search(scene: Scene, settings: SceneSettings, pixel_m: PixelSize | None = None) -> Plan:
    size, max_length_px, gsd_m = scene.scaled_size(settings.scale), math.inf, None
    if pixel_m:
        gsd_m, model_gsd_m = math.sqrt(math.prod(pixel_m)), _model_gsd_m(scene, pixel_m, settings)
        size = scene.scaled_size(pixel_m[0] / model_gsd_m, pixel_m[1] / model_gsd_m)
        check_size(f"{scene.name}, at the model's resolution", size)
        max_length_px = settings.max_length_m / model_gsd_m
    reduction = math.sqrt(math.prod(scene.size) / math.prod(size))
    if not settings.levels:
        return Plan(size, (Level(),), gsd_m, FINDABLE_WITHOUT_LEVELS_PX * reduction)

    *coarser, finest = settings.levels
    scout = coarser[-1:] if finest.scout_thr else []
    longest_px = min(max_length_px, max(size))
    useful = [level for level in coarser if level in scout or level.lengths_px[0] / level.scale < longest_px]
    # Enlarging helps the network, but shows nothing that the scene's own pixels lack.
    min_length_px = max(FINDABLE_PX, finest.lengths_px[0]) * max(reduction / finest.scale, 1)
    return Plan(size, (*useful, finest), gsd_m, min_length_px, max_length_px)


def level_size(plan: Plan, level: Level) -> Size:
    return scaled_size(plan.size, level.scale)


def _model_gsd_m(scene: Scene, pixel_m: PixelSize, settings: SceneSettings) -> float:
    if settings.levels:
        finest_m, coarsest_m = settings.gsd_range_m
        model_gsd_m, limit_m = min(max(min(pixel_m), finest_m), coarsest_m), MAX_ENLARGEMENT * coarsest_m
    elif settings.model_gsd_m:
        model_gsd_m, limit_m = settings.model_gsd_m, MAX_ENLARGEMENT * settings.model_gsd_m
    else:
        scene.warn("the model does not state its resolution (scene.gsd_m), so the image is not rescaled to it")
        return math.sqrt(math.prod(pixel_m)) / settings.scale
    if max(pixel_m) > 1.01 * limit_m:  # a map projection stretches a nominal pixel a little
        raise ChpdetError(
            f"{scene.name}: at {max(pixel_m):.3g} m per pixel it is too coarse for this model, which accepts up to "
            f"{limit_m:.3g} m; use finer imagery"
        )
    return model_gsd_m
