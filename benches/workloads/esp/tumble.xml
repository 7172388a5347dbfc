<!-- Statistics per device over 10 s. An ESP aggregate reports at every reading, so the answer is that of tumble.sql. -->
<project name="tumble" index="pi_EMPTY">
  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="readings" insert-only="true">
          <schema-string>ts:int64,id*:int64,device:string,kind:int32,value:double,qty:int32</schema-string>
        </window-source>
        <window-copy name="batch" index="pi_HASH">
          <retention type="bytime_jumping">10 seconds</retention>
        </window-copy>
        <window-aggregate name="statistics" index="pi_HASH">
          <schema-string>device*:string,n:int64,avg_value:double,min_value:double,max_value:double</schema-string>
          <output>
            <field-expr>ESP_aCount()</field-expr>
            <field-expr>ESP_aAve(value)</field-expr>
            <field-expr>ESP_aMin(value)</field-expr>
            <field-expr>ESP_aMax(value)</field-expr>
          </output>
        </window-aggregate>
        <window-remove-state name="out" remove="retentionUpdates retentionDeletes"/>
      </windows>
      <edges>
        <edge source="readings" target="batch"/>
        <edge source="batch" target="statistics"/>
        <edge source="statistics" target="out"/>
      </edges>
    </contquery>
  </contqueries>
</project>
