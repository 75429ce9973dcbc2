"""The page of `loopprof calibrate`."""

from loopprof.collectors.model.calibration import Calibration
from loopprof.reports.page.frame import Section, as_page
from loopprof.reports.plots.calibration import calibration_chart
from loopprof.reports.text.calibration_tables import HOW_TO_READ, conditions, subject_of, tables


def calibration_page(calibrations: list[Calibration]) -> str:
    sections = [
        Section(each.tracer, [*conditions(each), calibration_chart([each]), *tables(each)])
        for each in calibrations
    ]
    sections.append(Section("How to read it", [HOW_TO_READ]))
    return as_page("calibrate", f"The cost of {subject_of(calibrations)}", [], sections)
