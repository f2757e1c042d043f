"""The command line. Commands import the library when they run, so that `--help` is quick."""

import atexit
import os
from typing import Any

import click

from arrowseg import __version__
from arrowseg.cli import convert, curate, demo, evaluate, inspect, report, upkeep, view
from arrowseg.diagnostics.errors import ArrowsegError, UsageError


class _Commands(click.Group):
    _is_interrupted = False

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Registered first, so that it runs last: the pool of workers has then freed its semaphores.
        atexit.register(self._leave_if_interrupted)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone.
        except (ArrowsegError, OSError, UnicodeEncodeError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except MemoryError:
            click.echo("Error: Out of memory. Use fewer workers, or a machine with more.", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            self._is_interrupted = True
            ctx.exit(130)

    def _leave_if_interrupted(self) -> None:
        """The work has been cleaned up. A whole exit would wait for threads that are still in DuckDB."""
        if self._is_interrupted:
            from arrowseg.io.temporary import remove_temporary_paths

            remove_temporary_paths()
            os._exit(130)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="arrowseg")
def main() -> None:
    """Keep segmentation annotations in Parquet, query them with SQL, and export them without loss.

    A STORE is a folder or s3://bucket/prefix. To see it all work, run: arrowseg demo
    """


for _command in (
    demo.demo,
    convert.ingest,
    inspect.info,
    inspect.sql,
    view.view,
    inspect.show,
    report.report,
    evaluate.evaluate,
    curate.edit,
    curate.copy,
    curate.diff,
    convert.export,
    inspect.validate,
    upkeep.history,
    upkeep.restore,
    upkeep.drop,
    upkeep.compact,
    upkeep.vacuum,
    upkeep.relocate,
):
    main.add_command(_command)
