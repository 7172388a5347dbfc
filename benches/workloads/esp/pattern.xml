<!-- Each kind 1 reading with the device's first higher kind 2 reading within 5 s. ESP's bound includes its end. -->
<project name="pattern" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-pattern name="matches">
          <schema-string>match*:int64,a_id:int64,b_id:int64,device:string</schema-string>
          <patterns>
            <pattern index="device">
              <events>
                <event name="a" source="readings">kind == 1 and first_value == value</event>
                <event name="b" source="readings">kind == 2 and value > first_value</event>
              </events>
              <logic>fby{4999 milliseconds}(a, b)</logic>
              <output>
                <field-selection name="id" node="a"/>
                <field-selection name="id" node="b"/>
                <field-selection name="device" node="a"/>
              </output>
            </pattern>
          </patterns>
        </window-pattern>
        <window-compute name="out">
          <schema-string>a_id*:int64,b_id:int64,device:string</schema-string>
          <output>
            <field-expr>b_id</field-expr>
            <field-expr>device</field-expr>
          </output>
        </window-compute>
      </windows>
      <edges>
        <edge source="readings" target="matches"/>
        <edge source="matches" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
