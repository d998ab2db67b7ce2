// The report: one HTML page with no scripts and nothing to fetch.

#pragma once

#include "quantizer/report/outcome.h"

namespace octavo {

void WriteReport(const Outcome& outcome, const std::string& title,
                 const std::filesystem::path& path);
bool IsReport(std::string_view start);  // Whether a file starts as those pages do.

}  // namespace octavo
