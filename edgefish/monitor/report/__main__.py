"""`python -m edgefish.monitor.report FOLDER PAGE [--live]` writes the report that the server shows."""

import sys
from datetime import datetime, timedelta
from pathlib import Path

from edgefish.monitor.calendar import monday_of
from edgefish.monitor.history import open_history
from edgefish.monitor.report.page import render_report
from edgefish.monitor.report.summary import summarise

LIVE_WEEKS = 12  # a running camera's history has no end; anything else is shown whole

if __name__ == "__main__":
    (folder, page), live = map(Path, sys.argv[1:3]), "--live" in sys.argv[3:]
    with open_history([folder]) as history:
        since = monday_of(datetime.now(history.settings.zone).date()) - timedelta(weeks=LIVE_WEEKS - 1)
        endless = live and any(one.recording is None for one in history.sources)
        summary = summarise(history, since) if endless else None
        shown = summary if summary and summary.has_records else summarise(history)
        page.write_text(render_report(shown, served=True, live=live), encoding="utf-8")
