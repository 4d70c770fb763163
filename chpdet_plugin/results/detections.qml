<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<!-- QGIS loads this style with the layer of the same name: each hull's outline, and an arrow to its bow. -->
<qgis version="3.22" styleCategories="Symbology">
  <renderer-v2 type="singleSymbol">
    <symbols>
      <symbol name="0" type="fill" alpha="1" clip_to_extent="1">
        <layer class="SimpleFill" enabled="1" pass="0">
          <Option type="Map">
            <Option name="color" type="QString" value="240,228,66,40"/>
            <Option name="outline_color" type="QString" value="240,228,66,255"/>
            <Option name="outline_width" type="QString" value="0.4"/>
          </Option>
        </layer>
        <layer class="GeometryGenerator" enabled="1" pass="0">
          <Option type="Map">
            <Option name="SymbolType" type="QString" value="Line"/>
            <!-- The rounding keeps an arrow short across the antimeridian. -->
            <Option name="geometryModifier" type="QString"
              value="if(bow_lon is null, null, make_line(make_point(lon, lat), make_point(bow_lon - 360 * round((bow_lon - lon) / 360), bow_lat)))"/>
          </Option>
          <symbol name="@0@1" type="line" alpha="1" clip_to_extent="0">
            <layer class="SimpleLine" enabled="1" pass="0">
              <Option type="Map">
                <Option name="line_color" type="QString" value="255,94,0,255"/>
                <Option name="line_width" type="QString" value="0.4"/>
              </Option>
            </layer>
            <layer class="MarkerLine" enabled="1" pass="0">
              <Option type="Map">
                <Option name="placement" type="QString" value="lastvertex"/>
                <Option name="rotate" type="QString" value="1"/>
              </Option>
              <symbol name="@@0@1@1" type="marker" alpha="1">
                <layer class="SimpleMarker" enabled="1" pass="0">
                  <Option type="Map">
                    <Option name="name" type="QString" value="filled_arrowhead"/>
                    <Option name="color" type="QString" value="255,94,0,255"/>
                    <Option name="outline_style" type="QString" value="no"/>
                    <Option name="size" type="QString" value="3.2"/>
                  </Option>
                </layer>
              </symbol>
            </layer>
          </symbol>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <layerGeometryType>2</layerGeometryType>
</qgis>
