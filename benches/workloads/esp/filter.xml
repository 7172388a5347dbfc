<!-- High readings with a large quantity, and a computed column. -->
<project name="filter" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-filter name="high">
          <expression>value >= 80 and qty > 50</expression>
        </window-filter>
        <window-compute name="out">
          <schema-string>id*:int64,device:string,amount:double</schema-string>
          <output>
            <field-expr>device</field-expr>
            <field-expr>value * qty</field-expr>
          </output>
        </window-compute>
      </windows>
      <edges>
        <edge source="readings" target="high"/>
        <edge source="high" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
