// Files that have no name until they are whole, and so vanish with a process that dies.

#pragma once

namespace octavo {

// A descriptor to write to. Negative if the system cannot make such a file in that folder, or could
// not name it later: only Linux can, and not on a network file system.
int OpenUnnamedFile(const char* folder);

// Fails if the name is taken.
bool NameFile(int unnamed, const char* name);

}  // namespace octavo
