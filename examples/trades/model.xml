<!-- Keeps the large trades, names the trader of each, and totals them by security. -->
<project name="trades">
  <properties>
    <property name="MIN_QUANTITY">1000</property>
  </properties>

  <contqueries>
    <contquery name="main">
      <windows>
        <window-source name="Trades">
          <schema>
            <fields>
              <field name="id" type="int64" key="true"/>
              <field name="security" type="string"/>
              <field name="quantity" type="int32"/>
              <field name="price" type="double"/>
              <field name="trader" type="int32"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="trades">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">trades.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <window-source name="Traders">
          <schema>
            <fields>
              <field name="trader" type="int32" key="true"/>
              <field name="name" type="string"/>
            </fields>
          </schema>
          <connectors>
            <connector class="fs" name="traders">
              <properties>
                <property name="type">pub</property>
                <property name="fstype">csv</property>
                <property name="fsname">traders.csv</property>
                <property name="header">1</property>
                <property name="addcsvopcode">true</property>
                <property name="addcsvflags">normal</property>
              </properties>
            </connector>
          </connectors>
        </window-source>

        <window-filter name="Large">
          <expression><![CDATA[quantity >= @MIN_QUANTITY@]]></expression>
        </window-filter>

        <!-- A left join, so that a trade by an unknown trader still counts. -->
        <window-join name="Named">
          <join type="leftouter">
            <conditions>
              <fields left="trader" right="trader"/>
            </conditions>
          </join>
          <output>
            <field-selection name="security" source="l_security"/>
            <field-selection name="quantity" source="l_quantity"/>
            <field-selection name="price" source="l_price"/>
            <field-expr name="value" type="double">l_quantity * l_price</field-expr>
            <field-selection name="name" source="r_name"/>
          </output>
        </window-join>

        <!-- Groups by the key. The expressions fill the other fields, in order. -->
        <window-aggregate name="BySecurity">
          <schema>
            <fields>
              <field name="security" type="string" key="true"/>
              <field name="trades" type="int64"/>
              <field name="shares" type="int64"/>
              <field name="value" type="double"/>
              <field name="last_trader" type="string"/>
            </fields>
          </schema>
          <output>
            <field-expr>ESP_aCount()</field-expr>
            <field-expr>ESP_aSum(quantity)</field-expr>
            <field-expr>ESP_aSum(value)</field-expr>
            <field-expr>ESP_aLast(name)</field-expr>
          </output>
        </window-aggregate>
      </windows>

      <edges>
        <edge source="Trades" target="Large"/>
        <edge source="Large" target="Named" role="left"/>
        <edge source="Traders" target="Named" role="right"/>
        <edge source="Named" target="BySecurity"/>
      </edges>
    </contquery>
  </contqueries>

  <!-- Load every lookup row before the first event. -->
  <project-connectors>
    <connector-groups>
      <connector-group name="lookups">
        <connector-entry connector="main/Traders/traders" state="finished"/>
      </connector-group>
      <connector-group name="events">
        <connector-entry connector="main/Trades/trades" state="finished"/>
      </connector-group>
    </connector-groups>
    <edges>
      <edge source="lookups" target="events"/>
    </edges>
  </project-connectors>
</project>
