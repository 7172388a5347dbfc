<!-- A broker buys for the house, then for a client, and then sells the house's shares at a profit. -->
<project name="front_running" index="pi_EMPTY">
  <contqueries>
    <contquery name="surveillance">
      <windows>
        <window-source name="Orders" insert-only="true">
          <schema-string>id*:int64,at:stamp,broker:string,account:string,side:string,symbol:string,shares:int32,price:double</schema-string>
          <connectors>
            <connector class="file" name="orders" type="pub">
              <properties><property name="path">orders.csv</property></properties>
            </connector>
          </connectors>
        </window-source>
        <window-pattern name="Suspects">
          <schema-string>number*:int64,broker:string,symbol:string,client:string,bought:int64,sold:int64,gain:double</schema-string>
          <patterns>
            <pattern name="ahead_of_client" index="broker,symbol">
              <events>
                <event name="own_buy">account == "house" and side == "buy" and paid == price</event>
                <event name="client_buy">account != "house" and side == "buy" and shares >= 10000</event>
                <event name="own_sale">account == "house" and side == "sell" and price > paid</event>
              </events>
              <logic>fby{15 minutes}(own_buy, client_buy, own_sale)</logic>
              <output>
                <field-selection name="broker" node="own_buy"/>
                <field-selection name="symbol" node="own_buy"/>
                <field-selection name="account" node="client_buy"/>
                <field-selection name="id" node="own_buy"/>
                <field-selection name="id" node="own_sale"/>
                <field-expr node="own_sale">shares * (price - paid)</field-expr>
              </output>
              <timefields><timefield field="at"/></timefields>
            </pattern>
          </patterns>
        </window-pattern>
      </windows>
      <edges><edge source="Orders" target="Suspects"/></edges>
    </contquery>
  </contqueries>
</project>
