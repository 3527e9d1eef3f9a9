"""`logitkit python`: a model as a module that needs only the standard library."""

import sys
from argparse import Namespace

import logitkit as lk
from logitkit.atomic import atomic_write
from logitkit.cli.files import check_outputs


def python(arguments: Namespace) -> None:
    out = None if arguments.out == "-" else arguments.out
    check_outputs({"--out": out}, [arguments.model])
    # Python reads its source as UTF-8, whatever the terminal's encoding is.
    source = lk.load(arguments.model).to_python(unseen=arguments.unseen).encode()
    if out is None:
        sys.stdout.buffer.write(source)
        return
    with atomic_write(out) as file:
        file.write(source)
