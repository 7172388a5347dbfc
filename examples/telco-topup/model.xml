<!-- Offers bonus data to each prepaid line while its top-ups of the last ten days reach a threshold. -->
<project name="telco_topup">
  <properties>
    <property name="MIN_TOTAL">50</property>
  </properties>

  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="Topups" index="pi_EMPTY" insert-only="true">
          <schema>
            <fields>
              <field name="id" type="int64" key="true"/>
              <field name="line" type="string"/>
              <field name="amount" type="int32"/>
              <field name="ts" type="date"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="topups">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">topups.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
                <property name="dateformat">%Y-%m-%dT%H:%M:%SZ</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <!-- The clock is the ts of the newest top-up. Expired rows leave as deletes. -->
        <window-copy name="LastTenDays">
          <retention type="bytime_sliding" field="ts">10 days</retention>
        </window-copy>

        <window-aggregate name="ByLine">
          <schema>
            <fields>
              <field name="line" type="string" key="true"/>
              <field name="topups" type="int64"/>
              <field name="total" type="int64"/>
            </fields>
          </schema>
          <output>
            <field-expr>ESP_aCount()</field-expr>
            <field-expr>ESP_aSum(amount)</field-expr>
          </output>
        </window-aggregate>

        <!-- A total that crosses the threshold becomes an insert on the way up and a delete on the way down. -->
        <window-filter name="Qualified">
          <expression><![CDATA[total >= @MIN_TOTAL@]]></expression>
        </window-filter>

        <window-compute name="Offers">
          <schema>
            <fields>
              <field name="line" type="string" key="true"/>
              <field name="total" type="int64"/>
              <field name="bonus_mb" type="int64"/>
            </fields>
          </schema>
          <output>
            <field-expr>total</field-expr>
            <field-expr>total * 20</field-expr>
          </output>
        </window-compute>
      </windows>

      <edges>
        <edge source="Topups" target="LastTenDays"/>
        <edge source="LastTenDays" target="ByLine"/>
        <edge source="ByLine" target="Qualified"/>
        <edge source="Qualified" target="Offers"/>
      </edges>
    </contquery>
  </contqueries>
</project>
