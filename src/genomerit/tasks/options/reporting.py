"""Options for the report."""

from genomerit.tasks.options.base import Options, option


class ReportOptions(Options):
    report: bool = option(True, bool, "", "Write report.html.")
    png: bool = option(False, bool, "", "Also write each of the report's figures as a PNG file.")
