"""An OpenAI Agents SDK agent with compaction and recall. Start recap, set OPENAI_API_KEY, and run this file."""

import os
from typing import Any

import httpx
from agents import Agent, FunctionTool, RunConfig, Runner, Tool, function_tool
from agents.run import CallModelData, ModelInputData

HEADERS = {"X-Tenant-Id": "local", "X-User-Id": "local", "X-Session-Id": "audit-openai_agents"}
recap = httpx.Client(
    base_url=os.environ.get("RECAP_URL", "http://127.0.0.1:8080"), headers=HEADERS, timeout=300
)


def compact(call: CallModelData[Any]) -> ModelInputData:
    items, system = call.model_data.input, call.model_data.instructions
    body = {"messages": items, "system": system, "token_budget": 2000, "record": True}
    return ModelInputData(recap.post("/compact", json=body).raise_for_status().json()["messages"], system)


def recall(name: str, description: str, input_schema: dict[str, Any]) -> Tool:
    async def run(_: Any, arguments: str) -> Any:
        return recap.post(f"/tools/{name}", content=arguments).json()["text"]

    return FunctionTool(name, description, input_schema, run, strict_json_schema=False)


@function_tool
def get_order(number: int) -> str:
    """Look up an order by its number, from 1000 to 1039."""
    state = "damaged in transit" if number == 1003 else "delivered on time"
    return f"ORD-{number} was {state}. " + "It was scanned at the depot. " * 15


tools = [recall(**tool) for tool in recap.get("/tools?format=anthropic").json()["tools"]]
agent = Agent("Auditor", instructions="You audit orders.", model="gpt-5-mini", tools=[get_order, *tools])
config = RunConfig(call_model_input_filter=compact)
result = Runner.run_sync(
    agent, "Check orders 1000 to 1039. Which was damaged?", run_config=config, max_turns=50
)
print(result.final_output)
