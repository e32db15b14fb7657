# System.Data.SqlClient. ../matrix/cases.py says what a client is given and prints.
Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'
$table = $env:TABLE
$script:rowsRead = 0

$settings = [System.Data.SqlClient.SqlConnectionStringBuilder]::new()
$settings['Server'] = "$env:HOST,$env:PORT"
$settings['Database'] = $env:DATABASE
$settings['Encrypt'] = $env:MODE -eq 'full'
$settings['TrustServerCertificate'] = $true
$settings['MultipleActiveResultSets'] = [bool]$env:MARS
if ($env:AUTH -ne 'token') {
    $settings['User Id'] = $env:LOGIN
    $settings['Password'] = $env:PASSWORD
}
$connection = [System.Data.SqlClient.SqlConnection]::new($settings.ConnectionString)
if ($env:AUTH -eq 'token') { $connection.AccessToken = $env:PASSWORD }
$connection.Open()

function New-SqlCommand([string]$sql, [hashtable]$parameters = @{}) {
    $command = [System.Data.SqlClient.SqlCommand]::new($sql, $connection)
    foreach ($name in $parameters.Keys | Sort-Object) {
        $null = $command.Parameters.AddWithValue($name, $parameters[$name].PSObject.BaseObject)
    }
    $command
}

function Read-Text([string]$sql, [hashtable]$parameters = @{}) {
    $reader = (New-SqlCommand $sql $parameters).ExecuteReader()
    $rows = while ($reader.Read()) {
        $script:rowsRead++
        $cells = foreach ($i in 0..($reader.FieldCount - 1)) {
            $value = $reader.GetValue($i)
            if ($value -is [byte[]]) { [Convert]::ToHexString($value).ToLower() } else { $value }
        }
        $cells -join '|'
    }
    $reader.Close()
    $rows -join ';'
}

function Invoke-Sql([string]$sql, [hashtable]$parameters = @{}) {
    $null = (New-SqlCommand $sql $parameters).ExecuteNonQuery()
}

function Read-Total([int]$low, [int]$high) {
    Read-Text "SELECT COUNT(*), SUM(id) FROM $table WHERE id BETWEEN $low AND $high"
}

function Get-IdTable([int[]]$ids) {
    $rows = [System.Data.DataTable]::new()
    $null = $rows.Columns.Add('id', [int])
    foreach ($id in $ids) { $null = $rows.Rows.Add($id) }
    , $rows
}

$features = @{
    select = { Read-Text $env:SQL_SELECT }
    create = { Invoke-Sql $env:SQL_CREATE; 'done' }
    parameters = {
        $sql = 'SELECT @a + 1, CAST(@b AS nvarchar(20)), @c'
        Read-Text $sql @{ '@a' = 7; '@b' = $env:TEXT; '@c' = [byte[]](0, 255, 16) }
    }
    loop = {
        $insert = New-SqlCommand "INSERT INTO $table (id, name) VALUES (@id, @name)"
        $id = $insert.Parameters.Add('@id', [System.Data.SqlDbType]::Int)
        $name = $insert.Parameters.Add('@name', [System.Data.SqlDbType]::NVarChar, 100)
        $insert.Prepare()
        foreach ($i in 1..50) {
            $id.Value = $i
            $name.Value = [string]::Format('row {0:00}', $i)
            $null = $insert.ExecuteNonQuery()
        }
        Read-Total 1 50
    }
    transactions = {
        foreach ($id in 101, 102) {
            $insert = New-SqlCommand "INSERT INTO $table (id) VALUES ($id)"
            $insert.Transaction = $transaction = $connection.BeginTransaction()
            $null = $insert.ExecuteNonQuery()
            if ($id -eq 101) { $transaction.Commit() } else { $transaction.Rollback() }
        }
        Read-Total 101 102
    }
    error = {
        try { Invoke-Sql "INSERT INTO $table (id) VALUES (1)"; 'accepted' }
        catch [System.Data.SqlClient.SqlException] { if ($_.Exception.Number -eq 2627) { 'refused' } }
    }
    bulk = {
        $copy = [System.Data.SqlClient.SqlBulkCopy]::new($connection)
        $copy.DestinationTableName = $table
        $copy.WriteToServer((Get-IdTable (1001..3000)))
        Read-Total 1001 3000
    }
    table_parameter = {
        Invoke-Sql $env:SQL_TYPE
        $insert = New-SqlCommand "INSERT INTO $table (id) SELECT id FROM @ids" @{ '@ids' = Get-IdTable (301..400) }
        $insert.Parameters[0].TypeName = "${table}_ids"
        $null = $insert.ExecuteNonQuery()
        Read-Total 301 400
    }
    large_value = {
        $value = $env:TEXT * 30000
        Invoke-Sql "INSERT INTO $table (id, doc) VALUES (200, @doc)" @{ '@doc' = $value }
        if ($value.Equals((Read-Text "SELECT doc FROM $table WHERE id = 200"))) { 'intact' } else { 'damaged' }
    }
    large_result = {
        $reader = (New-SqlCommand $env:SQL_LARGE).ExecuteReader()
        for ($count = $sum = 0; $reader.Read(); $count++) { $sum += $reader.GetInt32(0) }
        $reader.Close()
        $script:rowsRead += $count
        "$count|$sum"
    }
    cancel = {
        $wait = New-SqlCommand $env:SQL_WAIT
        $wait.CommandTimeout = 1
        try { $null = $wait.ExecuteNonQuery(); 'finished' }
        catch [System.Data.SqlClient.SqlException] { Read-Text 'SELECT 42' }
    }
    abandon = {
        $select = New-SqlCommand $env:SQL_HUGE
        $reader = $select.ExecuteReader()
        foreach ($i in 1..10) { $script:rowsRead += $reader.Read() }
        $select.Cancel()
        $reader.Close()
        Read-Text 'SELECT 43'
    }
    reset = {
        Invoke-Sql 'CREATE TABLE #left_behind (id int)'
        $connection.Close()
        $connection.Open()
        Read-Text $env:SQL_RESET
    }
    mars = {
        $reader = (New-SqlCommand $env:SQL_LARGE).ExecuteReader()
        for ($count = $total = 0; $reader.Read()) {
            if (++$count % 1000 -eq 0) { $total += Read-Text 'SELECT @n + 1' @{ '@n' = $count } }
        }
        $reader.Close()
        $script:rowsRead += $count
        "$count|$total"
    }
}

foreach ($feature in $args) { "${feature}: $(& $features[$feature])" }
"rows: $script:rowsRead"
$connection.Close()
[System.Data.SqlClient.SqlConnection]::ClearAllPools()
