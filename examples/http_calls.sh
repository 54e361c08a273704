#!/bin/sh
# Proposes a change over plain HTTP, waits for a person's decision, and prints what became of it.
set -eu

call() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body "$SAFETY_LEDGER_URL/v1/$path" \
        --header "Authorization: Bearer $SAFETY_LEDGER_TOKEN" "$@"
}
field() {
    python3 -c "import json, sys; it = json.load(sys.stdin); print(it.get('$1') or sys.exit(it))"
}

id=$(call actions --header "Content-Type: application/json" --data '{
    "resource": "crm", "operation": "sql", "reason": "The name was misspelt",
    "params": {"statement": "UPDATE contacts SET name = ? WHERE id = 1", "parameters": ["First"]},
    "confidence": 0.5}' | field id)
echo "Decide at $SAFETY_LEDGER_URL/actions/$id"

status=pending
while [ "$status" = pending ]; do
    status=$(call "actions/$id/wait?seconds=30" | field status)
done
echo "The action is $status."
