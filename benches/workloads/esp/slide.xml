<!-- Readings at which the device's total over the last 60 s is high. -->
<project name="slide" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-copy name="recent" index="pi_HASH">
          <retention type="bytime_sliding">60 seconds</retention>
        </window-copy>
        <window-aggregate name="totals" index="pi_HASH">
          <schema-string>device*:string,total:double</schema-string>
          <output>
            <field-expr>ESP_aSum(value)</field-expr>
          </output>
        </window-aggregate>
        <window-join name="with_total">
          <join type="inner" no-regenerates="true">
            <conditions><fields left="device" right="device"/></conditions>
          </join>
          <output>
            <field-selection name="device" source="l_device"/>
            <field-selection name="total" source="r_total"/>
          </output>
        </window-join>
        <window-filter name="out">
          <expression>total > 4150</expression>
        </window-filter>
      </windows>
      <edges>
        <edge source="readings" target="recent"/>
        <edge source="recent" target="totals"/>
        <edge source="readings" target="with_total" role="left"/>
        <edge source="totals" target="with_total" role="right"/>
        <edge source="with_total" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
