"""The arguments of the built-in agent tools. Each docstring is what the model is told about the tool."""

from inspect import cleandoc

from pydantic import BaseModel, ConfigDict, Field

from sagaflow.domain.conversation import Json


class ToolArguments(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Read(ToolArguments):
    """Read a text file of the project, with line numbers. For a long file, ask for a part."""

    file_path: str = Field(description="Relative to the project's root, or absolute")
    offset: int = Field(1, ge=0, description="The first line to show, counted from 1")
    limit: int = Field(2000, ge=1, description="How many lines to show")


class Write(ToolArguments):
    """Create a file, or replace all of its content. Missing folders are made."""

    file_path: str
    content: str


class Edit(ToolArguments):
    """Replace exact text in a file. The text must occur once, unless replace_all is set."""

    file_path: str
    old_string: str = Field(description="As it stands in the file, without the line numbers that Read adds")
    new_string: str
    replace_all: bool = False


class Bash(ToolArguments):
    """Run a shell command at the project's root, in a sandbox, and get its output and exit code.

    Each call starts a new shell. Changes to the project's files last; background processes do not.
    """

    command: str
    timeout: int = Field(120_000, ge=1, le=3_600_000, description="In milliseconds")


class Grep(ToolArguments):
    """Search the project's files for a regular expression. Matches come as path:line:text."""

    pattern: str
    path: str = Field(".", description="A file or folder to search in")
    glob: str = Field("", description="Only files that match, such as *.py")
    output_mode: str = Field("content", description="content, files_with_matches or count")
    ignore_case: bool = Field(False, alias="-i")
    context: int = Field(0, ge=0, le=50, alias="-C", description="Lines to show around each match")
    head_limit: int = Field(200, ge=1, description="The most lines to return")


class Glob(ToolArguments):
    """List the project's files whose paths match a pattern, such as src/**/*.py."""

    pattern: str
    path: str = Field(".", description="The folder that the pattern starts from")


class Agent(ToolArguments):
    """Give a task to a sub-agent that has your tools, and get its final message.

    It sees nothing of your conversation, so put all it needs in the prompt. Calls made in one turn run in
    parallel, each on its own copy of the project, and their edits are merged into yours as they end.
    """

    description: str = Field(description="A name for the task, in a few words")
    prompt: str = Field(min_length=1)


BUILT_IN_TOOLS: dict[str, type[ToolArguments]] = {
    tool.__name__: tool for tool in (Read, Write, Edit, Bash, Grep, Glob, Agent)
}


def declare(name: str, description: str, arguments: type[BaseModel]) -> Json:
    """A tool as the Messages API takes it."""
    schema = arguments.model_json_schema()
    for noise in ("title", "description"):
        schema.pop(noise, None)
    for field in schema["properties"].values():
        field.pop("title", None)
    return {"name": name, "description": cleandoc(description), "input_schema": schema}
