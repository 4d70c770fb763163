"""Importing this registers everything: `custom_imports = dict(imports=["chpdet_plugin.register"])`."""

from chpdet_plugin.datasets import boxes, custom, fgsd, hrsc, jitter, sampler, transforms, ucas_aod
from chpdet_plugin.engine import loops, muon, runner, schedules, visualization
from chpdet_plugin.evaluation import metric
from chpdet_plugin.models import (
    assigner,
    backbone,
    batches,
    codings,
    detector,
    head,
    losses,
    multi_level,
    necks,
    oim,
    plain_backbone,
    refiner,
    s2anet,
    scout,
)

REGISTERED_MODULES = (
    *(boxes, custom, fgsd, hrsc, jitter, sampler, transforms, ucas_aod),
    *(loops, muon, runner, schedules, visualization, metric),
    *(assigner, backbone, codings, detector, head, losses, multi_level, necks, oim, plain_backbone, refiner, scout),
    *(batches, s2anet),
)
