"""A tool's result, as the text that a model reads."""

from mcp import types


def text_result(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error)


def error_result(text: str) -> types.CallToolResult:
    return text_result(text, is_error=True)


def with_note(result: types.CallToolResult, note: str) -> types.CallToolResult:
    content = [*result.content, types.TextContent(text=f"Safety Ledger: {note}")]
    return result.model_copy(update={"content": content})


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(it.text for it in result.content if isinstance(it, types.TextContent))
