<!-- Looks each shipment up in three tables, with one left join for each. -->
<project name="multiway_lookup">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="Shipments">
          <schema>
            <fields>
              <field name="id" type="int64" key="true"/>
              <field name="depot" type="string"/>
              <field name="sku" type="string"/>
              <field name="carrier" type="int32"/>
              <field name="units" type="int32"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="shipments">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">shipments.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <window-source name="Depots">
          <schema>
            <fields>
              <field name="depot" type="string" key="true"/>
              <field name="city" type="string"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="depots">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">depots.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <window-source name="Products">
          <schema>
            <fields>
              <field name="sku" type="string" key="true"/>
              <field name="product" type="string"/>
              <field name="unit_kg" type="double"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="products">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">products.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <window-source name="Carriers">
          <schema>
            <fields>
              <field name="carrier" type="int32" key="true"/>
              <field name="service" type="string"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="carriers">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">carriers.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <!-- Each join keeps the shipment's key, id, and passes on the codes that later joins need. -->
        <window-join name="WithDepot">
          <join type="leftouter">
            <conditions>
              <fields left="depot" right="depot"/>
            </conditions>
          </join>
          <output>
            <field-selection name="city" source="r_city"/>
            <field-selection name="sku" source="l_sku"/>
            <field-selection name="carrier" source="l_carrier"/>
            <field-selection name="units" source="l_units"/>
          </output>
        </window-join>

        <window-join name="WithProduct">
          <join type="leftouter">
            <conditions>
              <fields left="sku" right="sku"/>
            </conditions>
          </join>
          <output>
            <field-selection name="city" source="l_city"/>
            <field-selection name="product" source="r_product"/>
            <field-selection name="carrier" source="l_carrier"/>
            <field-selection name="units" source="l_units"/>
            <field-expr name="kg" type="double">l_units * r_unit_kg</field-expr>
          </output>
        </window-join>

        <window-join name="Manifest">
          <join type="leftouter">
            <conditions>
              <fields left="carrier" right="carrier"/>
            </conditions>
          </join>
          <output>
            <field-selection name="city" source="l_city"/>
            <field-selection name="product" source="l_product"/>
            <field-selection name="units" source="l_units"/>
            <field-selection name="kg" source="l_kg"/>
            <field-selection name="service" source="r_service"/>
          </output>
        </window-join>
      </windows>

      <edges>
        <edge source="Shipments" target="WithDepot" role="left"/>
        <edge source="Depots" target="WithDepot" role="right"/>
        <edge source="WithDepot" target="WithProduct" role="left"/>
        <edge source="Products" target="WithProduct" role="right"/>
        <edge source="WithProduct" target="Manifest" role="left"/>
        <edge source="Carriers" target="Manifest" role="right"/>
      </edges>
    </contquery>
  </contqueries>

  <!-- Load every lookup row before the first event. -->
  <project-connectors>
    <connector-groups>
      <connector-group name="lookups">
        <connector-entry connector="main/Depots/depots" state="finished"/>
        <connector-entry connector="main/Products/products" state="finished"/>
        <connector-entry connector="main/Carriers/carriers" state="finished"/>
      </connector-group>
      <connector-group name="events">
        <connector-entry connector="main/Shipments/shipments" state="finished"/>
      </connector-group>
    </connector-groups>
    <edges>
      <edge source="lookups" target="events"/>
    </edges>
  </project-connectors>
</project>
