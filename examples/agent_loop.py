"""An agent loop that keeps its context within a budget. Start recap, then run this file."""

import json
import os
import urllib.request
from typing import Any

URL = os.environ.get("RECAP_URL", "http://127.0.0.1:8080")
SESSION = "order-audit"
Json = dict[str, Any]


def recap(route: str, body: Json) -> Json:
    headers = {"X-Tenant-Id": "local", "X-User-Id": "local", "X-Session-Id": SESSION}
    request = urllib.request.Request(URL + route, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        answer: Json = json.load(response)
        return answer


def act(step: int) -> list[Json]:
    """Stands in for your model and its tools: one call and its result."""
    order = f"ORD-{1000 + step}"
    function = {"name": "get_order", "arguments": json.dumps({"order_id": order})}
    call = {"id": f"call_{step}", "type": "function", "function": function}
    state = "damaged in transit" if step == 3 else "delivered on time"
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": f"{order} was {state}."},
    ]


messages: list[Json] = [
    {"role": "system", "content": "You audit orders."},
    {"role": "user", "content": "Check every order from last week."},
]
pinned = ["Never issue a refund without approval."]

for step in range(60):
    # Call it before every model call. Within budget it changes and stores nothing.
    result = recap("/compact", {"messages": messages, "token_budget": 800, "pinned": pinned})
    messages = result["messages"]
    if result["compacted"]:
        print(f"step {step}: compacted {result['tokens_before']} to {result['tokens_after']} tokens")
    messages += act(step)

print(messages[1]["content"])

# What left the context can still be found, and read whole.
found = recap("/summary_search", {"query": "damaged order", "scope": "rolling_summary"})
item = found["candidate_items"][0]["item_id"]
index = found["drilled"][item]["hits"][0]["message_index"]
read = recap("/session_expand", {"session_id": item, "message_index": index, "span": 0})
print("recalled:", read["turns"][0]["text"])
