// The lists of processes, and utilisation. As with a real driver, MIG has no utilisation.
#include <string.h>
#include <time.h>

#include "fake.h"

enum { COMPUTE = 1, GRAPHICS = 2, MPS = 4 };
enum { SAMPLE_MICROSECONDS = 167000 };

struct info {
	unsigned pid;
	uint64_t bytes;
#ifndef OLD_DRIVER
	unsigned gpu_instance, compute_instance;
#endif
};

struct sample {
	unsigned pid;
	uint64_t microseconds;
	unsigned cores, memory, encoder, decoder;
};

struct rates {
	unsigned gpu, memory;
};

// fit sets count to what is needed, and tells whether the caller gave room for that.
static bool fit(unsigned *count, unsigned needed) {
	bool fits = needed <= *count;
	*count = needed;
	return fits;
}

static result list(const char *call, unsigned kind, handle device, unsigned *count, struct info *out) {
	struct card card;
	result r = read_card(call, device, &card);
	if (r != OK) return r;
	if (card.processes_fail) return UNKNOWN;
	struct process all[MAX_PROCESSES];
	unsigned found = 0;
	bool early_535 = strcmp(read_driver().version, "535.54.03") == 0;
	size_t entry_size = sizeof(struct info) + (early_535 ? sizeof(uint64_t) : 0);
	for (unsigned i = 0, n = read_processes(device, all); i < n; i++) {
		if (!(all[i].lists & kind)) continue;
		struct info *entry = (struct info *)((char *)out + found * entry_size);
		if (found < *count) *entry = (struct info){all[i].pid, all[i].mib < 0 ? UINT64_MAX : (uint64_t)all[i].mib << 20};
		found++;
	}
	return fit(count, found) ? OK : INSUFFICIENT_SIZE;
}

#ifdef OLD_DRIVER
#define NEWEST(name) name
#else
#define NEWEST(name) name##_v3
#endif
#define LIST(name, kind) \
	API result NEWEST(name)(handle device, unsigned *count, struct info *out) { return list(#name, kind, device, count, out); }

LIST(nvmlDeviceGetComputeRunningProcesses, COMPUTE)
LIST(nvmlDeviceGetGraphicsRunningProcesses, GRAPHICS)
#ifndef OLD_DRIVER
LIST(nvmlDeviceGetMPSComputeRunningProcesses, MPS)
#endif

API result nvmlDeviceGetUtilizationRates(handle device, struct rates *out) {
	LOAD(device);
	if (card.mig_count > 0) return NOT_SUPPORTED;
	*out = (struct rates){card.busy};
	return OK;
}

// The card's encoder does the work of all its processes, and its decoder is never used.
API result nvmlDeviceGetEncoderUtilization(handle device, unsigned *percent, unsigned *period) {
	LOAD(device);
	if (card.mig_count > 0) return NOT_SUPPORTED;
	struct process all[MAX_PROCESSES];
	*percent = 0;
	*period = SAMPLE_MICROSECONDS;
	for (unsigned i = 0, n = read_processes(device, all); i < n; i++) *percent += all[i].encoder;
	return OK;
}

API result nvmlDeviceGetDecoderUtilization(handle device, unsigned *percent, unsigned *period) {
	LOAD(device);
	if (card.mig_count > 0) return NOT_SUPPORTED;
	*percent = 0;
	*period = SAMPLE_MICROSECONDS;
	return OK;
}

// Only processes that did something have a sample.
API result nvmlDeviceGetProcessUtilization(handle device, struct sample *out, unsigned *count, uint64_t since) {
	LOAD(device);
	if (card.mig_count > 0) return NOT_SUPPORTED;
	struct process all[MAX_PROCESSES];
	unsigned found = 0;
	for (unsigned i = 0, n = read_processes(device, all); i < n; i++) {
		if (all[i].busy + all[i].encoder == 0) continue;
		if (out && found < *count) out[found] = (struct sample){all[i].pid, time(NULL) * 1000000ull, all[i].busy, 0, all[i].encoder};
		found++;
	}
	if (found == 0) return NOT_FOUND;
	return fit(count, found) && out ? OK : INSUFFICIENT_SIZE;
}
