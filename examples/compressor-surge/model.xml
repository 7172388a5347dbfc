<!-- Reports a surge when a compressor's discharge pressure (kPa) and flow (m3/h) both fall sharply. -->
<project name="compressor_surge" use-tagged-token="true">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="Readings" index="pi_EMPTY" insert-only="true">
          <schema>
            <fields>
              <field name="id" type="int64" key="true"/>
              <field name="ts" type="stamp"/>
              <field name="compressor" type="string"/>
              <field name="pressure" type="int32"/>
              <field name="flow" type="int32"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="readings">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">readings.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
                <property name="dateformat">%Y-%m-%dT%H:%M:%SZ</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <!-- Lag 0 is the newest reading and lag 1 the one before it, which is null at first. -->
        <window-aggregate name="Previous">
          <schema>
            <fields>
              <field name="compressor" type="string" key="true"/>
              <field name="pressure" type="int32"/>
              <field name="flow" type="int32"/>
            </fields>
          </schema>
          <output>
            <field-expr>ESP_aLag(pressure, 1)</field-expr>
            <field-expr>ESP_aLag(flow, 1)</field-expr>
          </output>
        </window-aggregate>

        <!-- Previous takes each reading before the join does. With no-regenerates, earlier rows are never revised. -->
        <window-join name="Drops" index="pi_EMPTY" output-insert-only="true">
          <join type="inner" no-regenerates="true">
            <conditions>
              <fields left="compressor" right="compressor"/>
            </conditions>
          </join>
          <output>
            <field-selection name="ts" source="l_ts"/>
            <field-selection name="compressor" source="l_compressor"/>
            <field-expr name="pressure_drop" type="int32">r_pressure - l_pressure</field-expr>
            <field-expr name="flow_drop" type="int32">r_flow - l_flow</field-expr>
          </output>
        </window-join>

        <window-filter name="Surge" index="pi_EMPTY">
          <expression><![CDATA[pressure_drop >= 50 and flow_drop >= 1000]]></expression>
        </window-filter>
      </windows>

      <edges>
        <edge source="Readings" target="Previous"/>
        <edge source="Readings" target="Drops" role="left"/>
        <edge source="Previous" target="Drops" role="right"/>
        <edge source="Drops" target="Surge"/>
      </edges>
    </contquery>
  </contqueries>
</project>
