"""Every parser that is fuzzed, by name."""

from tests.robustness import channel_targets, file_targets, wire_targets

TARGETS = {
    "study": file_targets.StudyFile,
    "hierarchy": file_targets.HierarchyFile,
    "source": file_targets.SourceFile,
    "release": file_targets.ReleaseFolder,
    "requests": wire_targets.Requests,
    "records": wire_targets.Records,
    "charges": wire_targets.Charges,
    "following": wire_targets.Following,
    "leading": wire_targets.Leading,
    "answers": wire_targets.Answers,
    "frames": channel_targets.Frames,
    "selection": channel_targets.Selection,
}
