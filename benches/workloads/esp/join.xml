<!-- Every pair of a device's kind 1 and kind 2 readings less than 1 s apart. -->
<project name="join" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-filter name="kind1">
          <expression>kind == 1</expression>
        </window-filter>
        <window-filter name="kind2">
          <expression>kind == 2</expression>
        </window-filter>
        <window-copy name="a" index="pi_HASH">
          <retention type="bytime_sliding">1 second</retention>
        </window-copy>
        <window-copy name="b" index="pi_HASH">
          <retention type="bytime_sliding">1 second</retention>
        </window-copy>
        <window-join name="out" output-insert-only="true">
          <join type="inner">
            <conditions><fields left="device" right="device"/></conditions>
          </join>
          <output>
            <field-selection name="device" source="l_device"/>
          </output>
        </window-join>
      </windows>
      <edges>
        <edge source="readings" target="kind1"/>
        <edge source="readings" target="kind2"/>
        <edge source="kind1" target="a"/>
        <edge source="kind2" target="b"/>
        <edge source="a" target="out" role="left"/>
        <edge source="b" target="out" role="right"/>
      </edges>
    </contquery>
  </contqueries>
</project>
