<RingBufferTarget truncated="0" eventCount="8" droppedCount="0">
<event name="logout" package="sqlserver" timestamp="2026-03-01T02:00:00.001Z"><data name="is_cached"><value>true</value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>1</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000001-1</value></action></event>
<event name="rpc_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.001Z"><data name="cpu_time"><value>0</value></data><data name="duration"><value>41</value></data><data name="physical_reads"><value>0</value></data><data name="logical_reads"><value>1</value></data><data name="writes"><value>0</value></data><data name="result"><value>0</value><text><![CDATA[OK]]></text></data><data name="row_count"><value>1</value></data><data name="statement"><value>
	<![CDATA[exec sp_reset_connection]]></value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>2</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000002-1</value></action></event>
<event name="login" package="sqlserver" timestamp="2026-03-01T02:00:00.001Z"><data name="is_cached"><value>true</value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>3</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000003-1</value></action></event>
<event name="begin_tran_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.001Z"><data name="new_transaction_started"><value>false</value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>4</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000004-1</value></action></event>
<event name="rpc_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.001Z"><data name="cpu_time"><value>0</value></data><data name="duration"><value>44</value></data><data name="physical_reads"><value>0</value></data><data name="logical_reads"><value>4</value></data><data name="writes"><value>0</value></data><data name="result"><value>0</value><text><![CDATA[OK]]></text></data><data name="row_count"><value>1</value></data><data name="statement"><value>
	<![CDATA[exec sp_executesql N'SELECT [o].[Id], [o].[CustomerId], [o].[Placed], [o].[Status], [o].[Total], [c].[Name], [c].[Region]
FROM [Orders5] AS [o]
INNER JOIN [Customers] AS [c] ON [o].[CustomerId] = [c].[Id]
WHERE [o].[Id] = @id AND [o].[Status] <> ''void''',N'@id int',@id=4]]></value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>5</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000005-1</value></action></event>
<event name="rpc_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.002Z"><data name="cpu_time"><value>0</value></data><data name="duration"><value>47</value></data><data name="physical_reads"><value>0</value></data><data name="logical_reads"><value>7</value></data><data name="writes"><value>0</value></data><data name="result"><value>0</value><text><![CDATA[OK]]></text></data><data name="row_count"><value>1</value></data><data name="statement"><value>
	<![CDATA[declare @p1 int
set @p1=0
exec sp_prepexec @p1 output,N'@P0 int,@P1 nvarchar(4000)',N'INSERT INTO Audit3 (OrderId, Note) VALUES (@P0, @P1)',7,N'viewed by user 0'
select @p1]]></value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>8</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000008-1</value></action></event>
<event name="sql_batch_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.002Z"><data name="cpu_time"><value>0</value></data><data name="duration"><value>48</value></data><data name="physical_reads"><value>0</value></data><data name="logical_reads"><value>8</value></data><data name="writes"><value>0</value></data><data name="result"><value>0</value><text><![CDATA[OK]]></text></data><data name="row_count"><value>1</value></data><data name="batch_text"><value>
	<![CDATA[UPDATE Orders10 SET Seen = Seen + 1 WHERE Id = 8]]></value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>9</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-000000000009-1</value></action></event>
<event name="commit_tran_completed" package="sqlserver" timestamp="2026-03-01T02:00:00.002Z"><data name="new_transaction_started"><value>false</value></data><action name="session_id"><value>51</value></action><action name="client_app_name"><value>
	<![CDATA[Orders]]></value></action><action name="client_hostname"><value>
	<![CDATA[WEB-01]]></value></action><action name="client_pid"><value>4242</value></action><action name="server_principal_name"><value>
	<![CDATA[shop_app]]></value></action><action name="database_name"><value>
	<![CDATA[Shop]]></value></action><action name="event_sequence"><value>10</value></action><action name="attach_activity_id"><value>00000000-0000-4000-8000-00000000000A-1</value></action></event>
</RingBufferTarget>