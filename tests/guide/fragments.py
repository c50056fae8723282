"""What a page can generate between `<!--[[[cog name(...) ]]]-->` and `<!--[[[end]]]-->`.

Each function prints Markdown.
"""

import argparse
import ast
import difflib
import inspect
import re
import textwrap
import tomllib
from itertools import groupby
from pathlib import Path

import tfparity
from tests.guide.pages import GUIDE, ROOT, run_command
from tfparity.checking.options import Options
from tfparity.checking.report import Finding, LayerResult, Report
from tfparity.checking.verdict import Coverage, Gap
from tfparity.cli.main import make_parser
from tfparity.differences import catalogue
from tfparity.pairs.comparison import Comparison, Run
from tfparity.tasks.porting.report import PortReport

SYMBOLS = tomllib.loads(Path(__file__).with_name("symbols.toml").read_text())
# What a public function takes or returns, shown after it in the API's page.
RECORDS = {
    "check": [Options, Report, Coverage, Finding, Gap, LayerResult],
    "compare": [Comparison, Run],
    "port": [PortReport],
}
HEADS = {
    "Keras 2 habits": ("Keras 2", "Keras 3"),
    "Tutorial mistakes": ("What is meant", "What is written"),
}


def fence(language, text):
    print(f"```{language}\n{text.rstrip()}\n```")


def table(head, rows):
    for cells in [head, ["---"] * len(head), *rows]:
        print("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")


def code(text):
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def definition(source, name):
    """The text of a function or class, or of a method given as `Class.method`."""
    node = ast.parse(source)
    for part in name.split("."):
        (node,) = (child for child in node.body if getattr(child, "name", None) == part)
    first = min(each.lineno for each in [node, *node.decorator_list])
    return textwrap.dedent("\n".join(source.splitlines()[first - 1 : node.end_lineno]))


def include(what):
    """`what` is a file's path, then the names to take from it, if not the whole file."""
    path, *names = what.split()
    source = (ROOT / path).read_text()
    print(f"**`{path}`**\n")
    fence("python", "\n\n\n".join(definition(source, name) for name in names) or source)


def written(path):
    """A file that a command on the page has made."""
    print(f"**`{path}`**\n")
    fence("python", Path(path).read_text())


def columns(*whats):
    """Two columns on a wide screen; one above the other on a phone or a git host."""
    print('<div class="grid" markdown>')
    for what in whats:
        print("<div markdown>\n")
        include(what)
        print("\n</div>")
    print("</div>")


def old_and_new(topic):
    columns(f"{GUIDE}/{topic}/old.py", f"{GUIDE}/{topic}/new.py")


def proof(topic, flags="", command="check"):
    """The command that ends a chapter, and its verdict."""
    home = f"{GUIDE}/{topic}"
    terminal(f"tfparity {command} {home}/saved {home}/new.py:build {flags}", start="Equivalent in")


def changes(before, after):
    old, new = ((ROOT / path).read_text().splitlines() for path in (before, after))
    fence("diff", "\n".join(difflib.unified_diff(old, new, before, after, n=0, lineterm="")))


def terminal(command, status=0, last=None, start=None):
    """A command and what it prints: all of it, the `last` lines, or the lines from `start` on."""
    returned, output = run_command(command)
    assert returned == status, f"`{command}` exited with {returned}:\n{output}"
    if last:
        output = "\n".join(["...", *output.splitlines()[-last:]])
    if start:
        output = "..." + output[output.index(f"\n{start}") :]
    lines = textwrap.wrap(f"$ {command}", 98, subsequent_indent="    ", break_on_hyphens=False)
    shown = " \\\n".join(lines) + f"\n{output}"
    fence("console", "\n".join(line.rstrip() for line in shown.splitlines()))


def differences():
    groups = {name: list(rows) for name, rows in groupby(catalogue().values(), lambda d: d.group)}
    # A search should lead to the entry itself, not to this list.
    print("## Find it by symptom\n\n<div data-search-exclude markdown>\n")
    for group, entries in groups.items():
        table([group, "Entry"], [[d.symptom, f"[{d.title}](#{d.slug})"] for d in entries])
        print()
    print("</div>\n")
    for group, entries in groups.items():
        before, after = HEADS.get(group, ("TF1", "The obvious port"))
        print(f"## {group}\n")
        for entry in entries:
            print(f"### {entry.title}\n\n> {entry.symptom}.\n")
            parts = {before: entry.tf1, after: entry.port, "Size": entry.size, "Fix": entry.fix}
            print("".join(f"- **{head}.** {text}\n" for head, text in parts.items()))


def symbols():
    for group, rows in SYMBOLS.items():
        print(f"## {group}\n")
        table(
            ["The old way, and its error", "Use"],
            [[f"**{row['symbol']}**<br>{code(row['error'])}", row["use"]] for row in rows],
        )
        print()


def commands():
    (subparsers,) = make_parser()._subparsers._group_actions
    for name, parser in subparsers.choices.items():
        formatter = argparse.HelpFormatter(parser.prog, width=90)
        formatter.add_usage(None, parser._actions, parser._mutually_exclusive_groups, prefix="")
        print(f"## {name}\n\n{parser.description}\n")
        fence("text", formatter.format_help())
        print()
        actions = [action for action in parser._actions if action.dest not in ("help", "json")]
        if actions:
            table(["Argument", "Meaning"], [argument(action) for action in actions])
            print()


def argument(action):
    """Written out here because `argparse`'s own layout changes with the version of Python."""
    value = action.metavar or "|".join(map(str, action.choices or [])) or action.dest.upper()
    words = [", ".join(action.option_strings), *([] if action.nargs == 0 else [value])]
    return [code(" ".join(words).strip()), (action.help or "") % vars(action)]


def api():
    for name in sorted(tfparity.__all__, key=str.lower):
        thing = getattr(tfparity, name)
        describe("##", name, thing)
        for record in RECORDS.get(name, []):
            print(f"### {record.__name__}\n")
            fields(record)
            print()
        members = vars(thing) if inspect.isclass(thing) else {}
        for member, method in members.items():
            if inspect.isfunction(method) and not member.startswith("_"):
                describe("###", f"{name}.{member}", method)


def fields(record):
    """A dataclass's fields and properties, with their types and comments."""
    source = textwrap.dedent(inspect.getsource(record))
    last = [node for node in ast.parse(source).body[0].body if isinstance(node, ast.AnnAssign)][-1]
    lines = source.splitlines()[1 : last.end_lineno]
    lines = [re.sub(r" = field\(.*?\)", "", line) for line in lines]
    for name, member in vars(record).items():
        if isinstance(member, property):
            kind = inspect.formatannotation(inspect.get_annotations(member.fget)["return"])
            lines.append(
                f"    {name}: {kind}" + (f"  # {member.__doc__}" if member.__doc__ else "")
            )
    fence("text", "\n".join(lines))


def describe(heading, name, thing):
    print(f"{heading} {name}\n")
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        bare = [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(thing).parameters.values()
            if parameter.name != "self"
        ]
        call = re.sub(r"<function .*? at \w+>", "...", f"tfparity.{name}{inspect.Signature(bare)}")
        fence("text", textwrap.fill(call, 90, subsequent_indent="    "))
        print()
    text = inspect.getdoc(thing) or ""
    text = re.sub(r"^(Args|Returns|Raises|Attributes):$", r"**\1**\n", text, flags=re.M)
    text = re.sub(r"^    (\*{0,2}\w+(?:, \w+)*): ", r"- `\1`: ", text, flags=re.M)
    print(re.sub(r"^ {8}(?=\S)", "  ", text, flags=re.M), end="\n\n")
