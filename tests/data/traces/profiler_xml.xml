<?xml version="1.0" encoding="utf-16"?>
<TraceData xmlns="http://tempuri.org/TracePersistence.xsd">
  <Header><TraceProvider name="Microsoft SQL Server" MajorVersion="16" />
    <TracedEvents><Event id="10"><EventColumn id="1" /></Event></TracedEvents></Header>
  <Events>
    <Event id="15" name="logout">
      <Column id="1" name="Column"></Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="10" name="rpc_completed">
      <Column id="1" name="Column">exec sp_reset_connection</Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="13" name="Column">41</Column>
      <Column id="15" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="16" name="Column">1</Column>
      <Column id="17" name="Column">0</Column>
      <Column id="18" name="Column">0</Column>
      <Column id="31" name="Column">0</Column>
      <Column id="48" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="14" name="login">
      <Column id="1" name="Column"></Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="182" name="begin_tran_completed">
      <Column id="1" name="Column"></Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="21" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="10" name="rpc_completed">
      <Column id="1" name="Column">exec sp_executesql N'SELECT [o].[Id], [o].[CustomerId], [o].[Placed], [o].[Status], [o].[Total], [c].[Name], [c].[Region]&#x0D;
FROM [Orders5] AS [o]&#x0D;
INNER JOIN [Customers] AS [c] ON [o].[CustomerId] = [c].[Id]&#x0D;
WHERE [o].[Id] = @id AND [o].[Status] &lt;&gt; ''void''',N'@id int',@id=4</Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="13" name="Column">44</Column>
      <Column id="15" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="16" name="Column">4</Column>
      <Column id="17" name="Column">0</Column>
      <Column id="18" name="Column">0</Column>
      <Column id="31" name="Column">0</Column>
      <Column id="48" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="10" name="rpc_completed">
      <Column id="1" name="Column">declare @p1 int&#x0D;
set @p1=0&#x0D;
exec sp_prepexec @p1 output,N'@P0 int,@P1 nvarchar(4000)',N'INSERT INTO Audit3 (OrderId, Note) VALUES (@P0, @P1)',7,N'viewed by user 0'&#x0D;
select @p1</Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="13" name="Column">47</Column>
      <Column id="15" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="16" name="Column">7</Column>
      <Column id="17" name="Column">0</Column>
      <Column id="18" name="Column">0</Column>
      <Column id="31" name="Column">0</Column>
      <Column id="48" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="12" name="sql_batch_completed">
      <Column id="1" name="Column">UPDATE Orders10 SET Seen = Seen + 1 WHERE Id = 8</Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="13" name="Column">48</Column>
      <Column id="15" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="16" name="Column">8</Column>
      <Column id="17" name="Column">0</Column>
      <Column id="18" name="Column">0</Column>
      <Column id="31" name="Column">0</Column>
      <Column id="48" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
    <Event id="186" name="commit_tran_completed">
      <Column id="1" name="Column"></Column>
      <Column id="12" name="Column">51</Column>
      <Column id="14" name="Column">2026-02-28T18:00:00-08:00</Column>
      <Column id="21" name="Column">1</Column>
      <Column id="10" name="Column">Orders</Column>
      <Column id="8" name="Column">WEB-01</Column>
      <Column id="11" name="Column">shop_app</Column>
      <Column id="9" name="Column">4242</Column>
    </Event>
  </Events>
</TraceData>