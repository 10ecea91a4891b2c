// A stand-in for the driver's libcuda.so.1. It enters its process in the stand-in NVML's file, and
// has the entry removed when that process ends. It keeps to the limit of a made-up cgroup in
// /sys/fs/cgroup that lists the process. Each macro below makes it misbehave.
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef LISTED_PID
#define LISTED_PID getpid()
#endif
#ifndef LISTED_MIB // of a context and all that has been filled
#define LISTED_MIB (CONTEXT_MIB + filled_mib)
#endif
#ifndef CHARGED_MIB
#define CHARGED_MIB (CONTEXT_MIB + filled_mib)
#endif
#ifndef IGNORES_LIMIT
#define IGNORES_LIMIT 0
#endif
#ifndef CONTEXT_RESULT
#define CONTEXT_RESULT OK
#endif
#ifndef FREE_MIB
#define FREE_MIB 4096
#endif
#ifndef STAYS_LISTED
#define STAYS_LISTED 0
#endif

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, UNKNOWN = 999 };
enum { CONTEXT_MIB = 300, BUSY = 42, CARD_MIB = 15360 };

static char machine[1 << 16], before[PATH_MAX], draft[PATH_MAX];
static const char *path, *uuid;
static _Thread_local void *current;
static long filled_mib, unfilled_mib;

static char cgroup[PATH_MAX / 2], region[64];
static long limit_mib = CARD_MIB;

static FILE *open_in_cgroup(const char *name, const char *mode) {
	char file[PATH_MAX];
	snprintf(file, sizeof file, "%s/%s", cgroup, name);
	return fopen(file, mode);
}

// This runs once, so a process that joins a cgroup after cuInit has no limit.
static void find_limit(void) {
	glob_t found;
	if (glob("/sys/fs/cgroup/gpu-check-*/cgroup.procs", 0, NULL, &found) != 0) return;
	snprintf(cgroup, sizeof cgroup, "%s", dirname(found.gl_pathv[0]));
	FILE *procs = open_in_cgroup("cgroup.procs", "re"), *max = open_in_cgroup("dmem.max", "re");
	long pid, bytes;
	if (!procs || !max || fscanf(procs, "%ld", &pid) != 1 || pid != getpid()) return;
	if (fscanf(max, "%63s %ld", region, &bytes) == 2 && !IGNORES_LIMIT) limit_mib = bytes >> 20;
}

static void charge(void) {
	FILE *file = region[0] ? open_in_cgroup("dmem.current", "we") : NULL;
	if (!file) return;
	fprintf(file, "%s %ld\n", region, (long)(CHARGED_MIB) << 20);
	fclose(file);
}

static int publish(void) {
	charge();
	FILE *file = fopen(draft, "we");
	if (!file) return UNKNOWN;
	fprintf(file, "%sprocess %s %d %ld 1 %d 0\n", machine, uuid, LISTED_PID, (long)(LISTED_MIB), BUSY);
	return fclose(file) == 0 && rename(draft, path) == 0 ? OK : UNKNOWN;
}

// A process that is killed cannot tidy up, so a second one waits for the end of a pipe from it.
static int restore_at_end(void) {
	int ends[2];
	if (link(path, before) != 0 || pipe(ends) != 0) return UNKNOWN;
	pid_t watcher = fork();
	if (watcher != 0) return watcher > 0 ? OK : UNKNOWN;
	for (int fd = 0; fd <= STDERR_FILENO; fd++) close(fd);
	close(ends[1]);
	char byte;
	_exit(read(ends[0], &byte, 1) != 0 || rename(before, path) != 0);
}

int cuInit(unsigned flags) {
	path = getenv("FAKE_NVML_CONFIG"), uuid = getenv("CUDA_VISIBLE_DEVICES");
	FILE *file = path ? fopen(path, "re") : NULL;
	if (!file || flags != 0) return UNKNOWN;
	machine[fread(machine, 1, sizeof machine - 1, file)] = 0;
	fclose(file);
	snprintf(before, sizeof before, "%s.before", path);
	snprintf(draft, sizeof draft, "%s.draft", path);
	find_limit();
	return uuid && strstr(machine, uuid) ? OK : NO_DEVICE;
}

int cuDeviceGet(int *device, int ordinal) {
	*device = 0;
	return uuid && ordinal == 0 ? OK : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
	*context = machine;
	int result = CONTEXT_RESULT;
	if (result == OK && !STAYS_LISTED) result = restore_at_end();
	return result == OK ? publish() : result;
}

int cuCtxSetCurrent(void *context) {
	current = context;
	return OK;
}

int cuCtxSynchronize(void) { return current == machine ? OK : INVALID_CONTEXT; }

// The address is the size, so that a fill can be checked against it.
int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
	if (current != machine) return INVALID_CONTEXT;
	if (CONTEXT_MIB + filled_mib + (bytes >> 20) > FREE_MIB) return OUT_OF_MEMORY;
	if ((CHARGED_MIB) + (bytes >> 20) > limit_mib) return OUT_OF_MEMORY;
	*address = bytes, unfilled_mib = bytes >> 20;
	return OK;
}

int cuMemGetInfo_v2(size_t *left, size_t *total) {
	*left = (limit_mib - (CHARGED_MIB)) << 20, *total = limit_mib << 20;
	return current == machine ? OK : INVALID_CONTEXT;
}

// Memory counts only once it has been filled.
int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t bytes) {
	if (address != bytes) return INVALID_VALUE;
	usleep(1000);
	if (unfilled_mib == 0) return OK;
	filled_mib += unfilled_mib, unfilled_mib = 0;
	return publish();
}

int cuGetErrorName(int result, const char **name) {
	*name = result == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
	return *name ? OK : INVALID_VALUE;
}
