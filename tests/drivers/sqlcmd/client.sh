#!/usr/bin/env bash
# go-sqlcmd. ../matrix/cases.py says what a client is given and prints.
set -euo pipefail

totals() {
    echo "SELECT CONCAT('$1: ', COUNT(*), '|', SUM(id)) FROM $TABLE WHERE id BETWEEN $2 AND $3"
}

# Each result comes back as a row that is already in the form that a client prints.
script() {
    for feature; do
        case $feature in
        select) echo "$SQL_SELECT" ;;
        create) echo "$SQL_CREATE; SELECT 'create: done'" ;;
        loop)
            for i in $(seq -w 1 50); do
                printf "INSERT INTO %s (id, name) VALUES (%s, N'row %s')\nGO\n" "$TABLE" "${i#0}" "$i"
            done
            totals loop 1 50
            ;;
        transactions)
            printf 'BEGIN TRAN\nGO\nINSERT INTO %s (id) VALUES (%s)\nGO\n%s\nGO\n' \
                "$TABLE" 101 COMMIT "$TABLE" 102 ROLLBACK
            totals transactions 101 102
            ;;
        error) echo "INSERT INTO $TABLE (id) VALUES (1)" ;;
        large_value)
            echo "INSERT INTO $TABLE (id, doc) VALUES (200, N'"
            awk 'BEGIN { for (i = 0; i < 30000; i++) print ENVIRON["TEXT"] }'
            printf "')\nGO\nSELECT doc FROM %s WHERE id = 200\n" "$TABLE"
            ;;
        large_result) echo "$SQL_LARGE" ;;
        cancel) printf '%s\nGO\nSELECT %s\n' "$SQL_WAIT" "'cancel: 42'" ;;
        *) exit 2 ;;
        esac
        echo GO
    done
}

case $MODE in
plain) encrypt=(-N disable) ;;
login) encrypt=(-N false -C) ;;
full) encrypt=(-N true -C) ;;
strict) encrypt=(-N strict -J "$CERT") ;;
esac

export SQLCMDMAXVARTYPEWIDTH=0 SQLCMDPASSWORD=$PASSWORD
sqlcmd -S "tcp:$HOST,$PORT" -U "$LOGIN" -d "$DATABASE" "${encrypt[@]}" \
    -h -1 -W -s '|' -w 65535 -t 5 -i <(script "$@") | awk -v first="$1" '
    BEGIN { selecting = first == "select" }
    /rows? affected/ || /^ *$/ { next }
    /^Msg 2627,/ { print "error: refused"; next }
    selecting { selected = selected (rows++ ? ";" : "") $0; next }
    /^[a-z_]+: / { print; rows++; next }
    $0 == ENVIRON["TEXT"] { if (++lines == 30000) { print "large_value: intact"; rows++ }; next }
    /^[0-9]+\|x/ { count++; sum += $0; next }
    { print > "/dev/stderr" }
    END {
        if (selecting) print "select: " selected
        if (count) printf "large_result: %d|%d\n", count, sum
        print "rows: " rows + count
    }'
