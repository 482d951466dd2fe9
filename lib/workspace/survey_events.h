/* Turns inotify's events into work for the next survey. An event only says where to look. */
#pragma once

#include "workspace/survey.h"

void survey_look_again(struct survey *survey, struct entry *entry);
void survey_read_events(struct survey *survey);
