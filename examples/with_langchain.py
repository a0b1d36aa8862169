"""A LangChain agent with compaction and recall. Start recap, set OPENAI_API_KEY, and run this file."""

import os
from collections.abc import Callable
from typing import Any

import httpx
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, ModelResponse, wrap_model_call
from langchain_core.messages import convert_to_messages
from langchain_core.tools import StructuredTool

HEADERS = {"X-Tenant-Id": "local", "X-User-Id": "local", "X-Session-Id": "audit-langchain"}
recap = httpx.Client(
    base_url=os.environ.get("RECAP_URL", "http://127.0.0.1:8080"), headers=HEADERS, timeout=300
)


@wrap_model_call
def compact(request: ModelRequest, call: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
    body = {"messages": [m.model_dump() for m in request.messages], "token_budget": 2000, "record": True}
    messages: list[Any] = convert_to_messages(
        recap.post("/compact", json=body).raise_for_status().json()["messages"]
    )
    return call(request.override(messages=messages))


def recall(name: str, description: str, input_schema: dict[str, Any]) -> StructuredTool:
    def run(**arguments: Any) -> Any:
        return recap.post(f"/tools/{name}", json=arguments).json()["text"]

    return StructuredTool(name=name, description=description, args_schema=input_schema, func=run)


def get_order(number: int) -> str:
    """Look up an order by its number, from 1000 to 1039."""
    state = "damaged in transit" if number == 1003 else "delivered on time"
    return f"ORD-{number} was {state}. " + "It was scanned at the depot. " * 15


tools = [recall(**tool) for tool in recap.get("/tools?format=anthropic").json()["tools"]]
agent = create_agent(
    "openai:gpt-5-mini", [get_order, *tools], system_prompt="You audit orders.", middleware=[compact]
)
result = agent.invoke(
    {"messages": [{"role": "user", "content": "Check orders 1000 to 1039. Which was damaged?"}]}
)
print(result["messages"][-1].text)
