<!-- Readings above their device's limit. -->
<project name="lookup" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-source name="devices" index="pi_HASH" insert-only="true">
          <schema-string>device*:string,site:string,limit_value:double</schema-string>
        </window-source>
        <window-join name="with_limit">
          <join type="inner" no-regenerates="true">
            <conditions><fields left="device" right="device"/></conditions>
          </join>
          <output>
            <field-selection name="device" source="l_device"/>
            <field-selection name="site" source="r_site"/>
            <field-selection name="value" source="l_value"/>
            <field-selection name="limit_value" source="r_limit_value"/>
          </output>
        </window-join>
        <window-filter name="above">
          <expression>value > limit_value</expression>
        </window-filter>
        <window-compute name="out">
          <schema-string>id*:int64,device:string,site:string,value:double</schema-string>
          <output>
            <field-expr>device</field-expr>
            <field-expr>site</field-expr>
            <field-expr>value</field-expr>
          </output>
        </window-compute>
      </windows>
      <edges>
        <edge source="readings" target="with_limit" role="left"/>
        <edge source="devices" target="with_limit" role="right"/>
        <edge source="with_limit" target="above"/>
        <edge source="above" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
