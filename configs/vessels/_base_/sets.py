# The labelled sets behind the bundled model. `gsd_m` is left out where it varies from image to image.
vessels = dict(type="LabelImg2Dataset", classes="ship")
root = "{{$CHPDET_DATA:data}}"

sets = dict(
    marinas=dict(**vessels, data_root=f"{root}/vessels/marinas"),
    HRSC2016=dict(type="HRSC2016Dataset", data_root=f"{root}/HRSC2016", gsd_m=0.45, unlabelled_below_px=135),
    merchant=dict(**vessels, data_root=f"{root}/vessels/merchant", gsd_m=0.9, unlabelled_below_px=20),
    open_water=dict(**vessels, data_root=f"{root}/vessels/open_water"),
    planetscope=dict(**vessels, data_root=f"{root}/vessels/planetscope", gsd_m=3, unlabelled_below_px=30),
    sentinel2=dict(**vessels, data_root=f"{root}/vessels/sentinel2", unlabelled_below_px=10),
    no_ships=dict(**vessels, data_root=f"{root}/vessels/no_ships", background_only=True),
)
del vessels, root
