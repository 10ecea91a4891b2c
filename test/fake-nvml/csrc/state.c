// The machine described by the file, and the library's life cycle. config.go writes the file.
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fake.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the next three
static int users;
static char parsed[1 << 16];
static struct {
	bool init_fails;
	struct driver driver;
	char hang[96];
	int count;
	struct card cards[MAX_CARDS];
	int process_count;
	struct process processes[MAX_PROCESSES];
} machine;

static struct position positions[MAX_CARDS][1 + MAX_MIGS];

__attribute__((constructor)) static void number_positions(void) {
	for (int card = 0; card < MAX_CARDS; card++)
		for (int mig = WHOLE_CARD; mig < MAX_MIGS; mig++) positions[card][1 + mig] = (struct position){card, mig};
}

handle handle_at(int card, int mig) { return &positions[card][1 + mig]; }

static void add_used(uint64_t *used, uint64_t limit, int64_t mib) {
	if (mib > 0) *used = *used + mib < limit ? *used + mib : limit;
}

static bool add_process(const char *uuid, struct process p) {
	for (p.card = 0; p.card < machine.count && machine.process_count < MAX_PROCESSES; p.card++) {
		struct card *c = &machine.cards[p.card];
		for (p.mig = WHOLE_CARD; p.mig < c->mig_count; p.mig++) {
			if (strcmp(uuid, p.mig == WHOLE_CARD ? c->uuid : c->migs[p.mig].uuid) != 0) continue;
			add_used(&c->used, c->total - c->reserved, p.mib);
			if (p.mig != WHOLE_CARD) add_used(&c->migs[p.mig].used, c->migs[p.mig].total, p.mib);
			machine.processes[machine.process_count++] = p;
			return true;
		}
	}
	return false;
}

static bool parse_line(const char *line) {
	char uuid[96];
	struct process p = {0};
	if (sscanf(line, "process %95s %u %" SCNd64 " %u %u %u", uuid, &p.pid, &p.mib, &p.lists, &p.busy, &p.encoder) == 6)
		return add_process(uuid, p);
	struct card c = {0};
	struct mig m = {0};
	if (sscanf(line, "card %95s %x:%x:%x.%x %x %" SCNu64 " %" SCNu64 " %" SCNu64 " %u %u %u %u %u %u %95[^\n]", c.uuid,
		   &c.domain, &c.bus, &c.slot, &c.function, &c.model, &c.total, &c.reserved, &c.used,
		   &c.memory_unsupported, &c.lost, &c.xid, &c.busy, &c.processes_fail, &c.limits_unsupported, c.name) == 16) {
		if (machine.count == MAX_CARDS) return false;
		machine.cards[machine.count++] = c;
		return true;
	}
	if (sscanf(line, "mig %95s %31s %u %u %" SCNu64 " %" SCNu64, m.uuid, m.profile, &m.kind, &m.slices, &m.total,
		   &m.used) == 6) {
		if (machine.count == 0) return false;
		struct card *parent = &machine.cards[machine.count - 1];
		if (parent->mig_count == MAX_MIGS) return false;
		parent->migs[parent->mig_count++] = m;
		return true;
	}
	if (sscanf(line, "driver %31s", machine.driver.version) == 1) return true;
	if (strcmp(line, "init-fails") == 0) return machine.init_fails = true;
	return sscanf(line, "hang %95s", machine.hang) == 1;
}

// refresh compares content, because two quick rewrites can share an inode and a time stamp.
static bool refresh(void) {
	static char text[sizeof parsed];
	const char *path = getenv("FAKE_NVML_CONFIG");
	FILE *file = path ? fopen(path, "re") : NULL;
	if (!file) return false;
	text[fread(text, 1, sizeof text - 1, file)] = 0;
	fclose(file);
	if (strcmp(text, parsed) == 0) return true;

	strcpy(parsed, text);
	memset(&machine, 0, sizeof machine);
	char *rest;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		if (parse_line(line)) continue;
		fprintf(stderr, "fake NVML: %s: cannot use the line \"%s\"\n", path, line);
		machine.init_fails = true;
	}
	return true;
}

// enter returns with the lock held, and tells whether the file could be read.
static bool enter(const char *call) {
	for (;;) {
		pthread_mutex_lock(&lock);
		if (!refresh()) return false;
		if (strcmp(machine.hang, call) != 0) return true;
		pthread_mutex_unlock(&lock);
		usleep(POLL_MS * 1000);
	}
}

static result leave(result r) {
	pthread_mutex_unlock(&lock);
	return r;
}

result count_cards(const char *call, unsigned *count) {
	if (!enter(call)) return leave(DRIVER_NOT_LOADED);
	if (users == 0) return leave(UNINITIALIZED);
	*count = machine.count;
	return leave(OK);
}

result read_card(const char *call, handle device, struct card *card) {
	if (!enter(call)) return leave(DRIVER_NOT_LOADED);
	if (users == 0) return leave(UNINITIALIZED);
	if (!device) return leave(INVALID_ARGUMENT);
	if (device->card >= machine.count || machine.cards[device->card].lost) return leave(GPU_IS_LOST);
	*card = machine.cards[device->card];
	return leave(device->mig < card->mig_count ? OK : NOT_FOUND);
}

unsigned read_processes(handle device, struct process out[MAX_PROCESSES]) {
	unsigned count = 0;
	pthread_mutex_lock(&lock);
	for (const struct process *p = machine.processes; p < machine.processes + machine.process_count; p++)
		if (p->card == device->card && p->mig == device->mig) out[count++] = *p;
	pthread_mutex_unlock(&lock);
	return count;
}

API result nvmlInit(void) {
	if (!enter(__func__) || machine.init_fails) return leave(DRIVER_NOT_LOADED);
	users++;
	return leave(OK);
}
ALSO_AS(nvmlInit, v2);

API result nvmlInitWithFlags(unsigned flags) { return nvmlInit(); }

API result nvmlShutdown(void) {
	enter(__func__);
	if (users == 0) return leave(UNINITIALIZED);
	users--;
	return leave(OK);
}

API const char *nvmlErrorString(result r) {
	switch (r) {
	case OK: return "Success";
	case UNINITIALIZED: return "Uninitialized";
	case INVALID_ARGUMENT: return "Invalid Argument";
	case NOT_SUPPORTED: return "Not Supported";
	case NO_PERMISSION: return "Insufficient Permissions";
	case NOT_FOUND: return "Not Found";
	case INSUFFICIENT_SIZE: return "Insufficient Size";
	case DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case TIMEOUT: return "Timeout";
	case GPU_IS_LOST: return "GPU is lost";
	case OPERATING_SYSTEM: return "The operating system has blocked the request.";
	default: return "Unknown Error";
	}
}

struct driver read_driver(void) {
	pthread_mutex_lock(&lock);
	struct driver driver = machine.driver;
	pthread_mutex_unlock(&lock);
	return driver;
}
