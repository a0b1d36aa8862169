"""Drives the proxy with the providers' own SDKs: URL, `chat`, `responses` or `messages`, `whole` or `streamed`."""

import sys

import anthropic
import openai

url, api, mode = sys.argv[1:]
owner = {"X-Tenant-Id": "acme", "X-User-Id": "ann"}
gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="none", default_headers=owner, max_retries=0)
claude = anthropic.Anthropic(base_url=url, api_key="none", default_headers=owner, max_retries=0)


def output(call_id):
    return f"<result{call_id}> " + "lorem ipsum " * 30


def chat(history, **options):
    options |= {"messages": history}
    if mode == "streamed":
        with gpt.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = gpt.chat.completions.create(**options).choices[0].message
    calls = message.tool_calls or []
    return [message.to_dict()], [
        {"role": "tool", "tool_call_id": c.id, "content": output(c.id)} for c in calls
    ]


def responses(history, **options):
    if mode == "streamed":
        with gpt.responses.stream(input=history, **options) as stream:
            items = stream.get_final_response().output
    else:
        items = gpt.responses.create(input=history, **options).output
    calls = [item.call_id for item in items if item.type == "function_call"]
    return items, [{"type": "function_call_output", "call_id": c, "output": output(c)} for c in calls]


def messages(history, **options):
    options |= {"messages": history, "max_tokens": 99}
    if mode == "streamed":
        with claude.messages.stream(**options) as stream:
            blocks = stream.get_final_message().content
    else:
        blocks = claude.messages.create(**options).content
    calls = [block.id for block in blocks if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": c, "content": output(c)} for c in calls]
    return [{"role": "assistant", "content": blocks}], [{"role": "user", "content": results}] if calls else []


def ask(history, session, model="mock"):
    step = {"chat": chat, "responses": responses, "messages": messages}[api]
    return step(history, model=model, extra_headers={"X-Session-Id": session})


history = [{"role": "user", "content": "Audit every page <asked>."}]
for step in range(30):
    answer, results = ask(history, "run")
    history += answer + (results or [{"role": "user", "content": f"Go on <asked{step}>."}])
print(step + 1, "steps")

for name in ["limited", "broken"]:
    try:
        ask([{"role": "user", "content": "Hello"}], name, name)
        print(f"{name}: no error")
    except (openai.APIStatusError, anthropic.APIStatusError) as error:
        print(f"{name}:", type(error).__name__, error.response.json()["error"]["message"].split(":")[0])
    except Exception as error:  # noqa: BLE001 - each SDK raises its own kind
        causes = f"{error!r} {error.__cause__!r}"
        print(f"{name}:", "raised" if "RemoteProtocolError" in causes else causes)
