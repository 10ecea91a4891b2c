// Memory limits, kept in the files of the kernel's dmem controller. Any directory can stand for a cgroup.
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "fake.h"

#if !defined(OLD_DRIVER) && !defined(WITHOUT_LIMITS)

enum { FIRST_BRANCH_WITH_LIMITS = 615, FILE_SIZE = 4096 };
#define NO_LIMIT UINT64_MAX

struct new_limits {
	const char *cgroup;
	uint64_t soft, hard; // bytes
};

struct limits {
	const char *cgroup;
	uint64_t soft, hard, used; // bytes
};

// A region is one card's line in each of a cgroup's dmem files.
struct region {
	int dir;
	char prefix[64]; // its name and a space
};

static bool supports_limits(const struct card *card) {
	return atoi(read_driver().version) >= FIRST_BRANCH_WITH_LIMITS && card->mig_count == 0 && !card->limits_unsupported;
}

static bool open_region(const struct card *card, const char *cgroup, struct region *out) {
	snprintf(out->prefix, sizeof out->prefix, "nvidia/%08x:%02x:%02x.%x/vidmem ", card->domain, card->bus, card->slot, card->function);
	out->dir = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return out->dir >= 0;
}

// read_file leaves text empty if the file is missing.
static void read_file(const struct region *region, const char *name, char text[FILE_SIZE]) {
	int file = openat(region->dir, name, O_RDONLY | O_CLOEXEC);
	ssize_t length = file < 0 ? 0 : read(file, text, FILE_SIZE - 1);
	text[length < 0 ? 0 : length] = 0;
	if (file >= 0) close(file);
}

static bool is_line_of(const struct region *region, const char *line) {
	return strncmp(line, region->prefix, strlen(region->prefix)) == 0;
}

static uint64_t read_value(const struct region *region, const char *name, uint64_t if_absent) {
	char text[FILE_SIZE], *rest;
	read_file(region, name, text);
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (!is_line_of(region, line)) continue;
		const char *value = line + strlen(region->prefix);
		return strcmp(value, "max") == 0 ? NO_LIMIT : strtoull(value, NULL, 10);
	}
	return if_absent;
}

static bool is_cgroup(const struct region *region) {
	struct statfs fs;
	return fstatfs(region->dir, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

static result write_value(const struct region *region, const char *name, uint64_t value) {
	char old[FILE_SIZE] = "", text[2 * FILE_SIZE], *end = text, *rest;
	int flags = O_WRONLY | O_CLOEXEC;
	// The kernel keeps the lines of other regions by itself. In a plain file they have to be written again.
	if (!is_cgroup(region)) {
		read_file(region, name, old);
		flags |= O_CREAT | O_TRUNC;
	}
	for (char *line = strtok_r(old, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		if (!is_line_of(region, line)) end += sprintf(end, "%s\n", line);
	if (value == NO_LIMIT)
		end += sprintf(end, "%smax\n", region->prefix);
	else
		end += sprintf(end, "%s%llu\n", region->prefix, (unsigned long long)value);

	int file = openat(region->dir, name, flags, 0644);
	if (file < 0) return errno == EACCES || errno == EROFS ? NO_PERMISSION : OPERATING_SYSTEM;
	bool written = write(file, text, end - text) == end - text;
	close(file);
	return written ? OK : UNKNOWN;
}

static bool exceeds(const struct card *card, uint64_t limit) { return limit != NO_LIMIT && limit > card->total << 20; }

API result nvmlDeviceSetMemoryLimits_v1(handle device, const struct new_limits *limits) {
	struct card card;
	result r = read_card("nvmlDeviceSetMemoryLimits", device, &card);
	if (r != OK) return r;
	if (!limits || !limits->cgroup) return INVALID_ARGUMENT;
	if (!supports_limits(&card)) return NOT_SUPPORTED;
	if (limits->soft > limits->hard || exceeds(&card, limits->soft) || exceeds(&card, limits->hard)) return INVALID_ARGUMENT;
	struct region region;
	if (!open_region(&card, limits->cgroup, &region)) return OPERATING_SYSTEM;
	r = write_value(&region, "dmem.max", limits->hard);
	if (r == OK) r = write_value(&region, "dmem.min", limits->soft);
	close(region.dir);
	return r;
}

API result nvmlDeviceGetMemoryLimits_v1(handle device, struct limits *out) {
	struct card card;
	result r = read_card("nvmlDeviceGetMemoryLimits", device, &card);
	if (r != OK) return r;
	if (!out || !out->cgroup) return INVALID_ARGUMENT;
	if (!supports_limits(&card)) return NOT_SUPPORTED;
	struct region region;
	if (!open_region(&card, out->cgroup, &region)) return OPERATING_SYSTEM;
	struct limits found = {
		.cgroup = out->cgroup,
		.soft = read_value(&region, "dmem.min", 0),
		.hard = read_value(&region, "dmem.max", NO_LIMIT),
		.used = read_value(&region, "dmem.current", 0),
	};
	close(region.dir);
	if (found.soft == 0 && found.hard == NO_LIMIT) return NOT_FOUND;
	*out = found;
	return OK;
}

#endif
