<!-- Readings far above both of the device's previous two. -->
<project name="surge" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-aggregate name="previous" index="pi_HASH">
          <schema-string>device*:string,prev1:double,prev2:double</schema-string>
          <output>
            <field-expr>ESP_aLag(value, 1)</field-expr>
            <field-expr>ESP_aLag(value, 2)</field-expr>
          </output>
        </window-aggregate>
        <window-join name="with_previous">
          <join type="inner" no-regenerates="true">
            <conditions><fields left="device" right="device"/></conditions>
          </join>
          <output>
            <field-selection name="device" source="l_device"/>
            <field-selection name="value" source="l_value"/>
            <field-selection name="prev1" source="r_prev1"/>
            <field-selection name="prev2" source="r_prev2"/>
          </output>
        </window-join>
        <window-filter name="out">
          <expression>value > prev1 + 69 and value > prev2 + 69</expression>
        </window-filter>
      </windows>
      <edges>
        <edge source="readings" target="previous"/>
        <edge source="readings" target="with_previous" role="left"/>
        <edge source="previous" target="with_previous" role="right"/>
        <edge source="with_previous" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
